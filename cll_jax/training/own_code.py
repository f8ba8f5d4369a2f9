"""Users' own optimisers, methods, losses and models: what they compute, and whether they can train.

Their source would not show a change in a helper, in an array or in a file that they read. What JAX
traces does.
"""

import dataclasses
import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.maths.ascent import check_gamma
from cll_jax.methods import Assumptions, Context, MethodState, augment, registry
from cll_jax.models import MODELS
from cll_jax.models.adapter import Network
from cll_jax.models.convolution import plain_forms
from cll_jax.training import optimizers, step
from cll_jax.training.devices import as_device_type
from cll_jax.training.jobs import Job, StepsJob
from cll_jax.training.step import Epoch, Program, Task
from cll_jax.training.trainer import Feed, first_memory


class OwnCode:
    """The user's parts of a program, for examples of one shape."""

    def __init__(self, program: Program, assumptions: Assumptions, shape: tuple[int, ...]) -> None:
        self._program, self._shape = program, shape
        self._assumptions = jax.tree.map(as_device_type, assumptions)
        self._is_built_in_model = type(program.network.module) in MODELS.values()

    @functools.cached_property
    def optimizer(self) -> optimizers.Optimizer:
        """The optimiser to train with. One that cannot train the model is refused."""
        optimizer = self._program.optimizer
        if isinstance(optimizer, str):
            return optimizer
        optimizers.fingerprint(optimizer, self._variables[0])
        if not self._is_built_in_model:
            return optimizer
        return optimizers.for_our_kernels(optimizer, self._variables[0])

    @functools.cached_property
    def optimizer_fingerprint(self) -> str:
        return optimizers.fingerprint(self.optimizer, self._variables[0])

    def check_gamma(self, gamma: float | None) -> None:
        if gamma not in (None, 1) and not isinstance(self.optimizer, str):
            init = optimizers.at_rate(self.optimizer, 1.0).init
            check_gamma(gamma, jax.eval_shape(init, self._variables[0]))

    @property
    def program(self) -> Program:
        """The program with that optimiser."""
        return dataclasses.replace(self._program, optimizer=self.optimizer)

    def with_code(self, job: Job | StepsJob, feed: Feed) -> Program:
        """`program` with its `code`, given one of its runs."""
        program = self.program
        # One step calls all of the code. It is traced in the forms that every device has.
        plain = dataclasses.replace(
            program, network=Network(program.network.module), optimizer="sgd"
        )
        method, batch = program.method, self._floats(program.batch_size, *self._shape)

        def everything(task: Task, memory: MethodState, epoch: Epoch, x: jax.Array) -> object:
            state = step.init_state(plain, task, x[:1])._replace(memory=memory)
            state, totals = step.train_step(plain, state, task, epoch, jnp.int32(0), x, x.mean())
            if method.after_epoch is not None:
                state = step.end_epoch(plain, None, state, task, epoch, None)
            logits = plain.network.predict(state.params["model"], state.collections, x)
            return totals, method.decode(
                logits, Context(task.assumptions, None, state.params["method"])
            )

        task, memory = job.task, first_memory(method, job, feed)
        task = jax.tree.map(as_device_type, task._replace(is_trained=np.asarray(task.weights) > 0))
        epoch = Epoch(np.zeros((1, program.batch_size), np.int32), np.zeros((), np.int32))
        with plain_forms():
            code = optimizers.traced_digest(everything, task, memory, epoch, batch)
        return dataclasses.replace(program, code=code)

    @property
    def has_code(self) -> bool:
        """Whether any part but the optimiser is the user's own."""
        program = self._program
        return not (
            self._is_built_in_model
            and registry.METHODS.get(program.method.name) is program.method
            and program.loss in (None, *registry.LOSSES.values())
            and program.augment in (None, augment.weak, augment.strong)
        )

    @functools.cached_property
    def _variables(self) -> tuple[chex.ArrayTree, chex.ArrayTree]:
        task = Task(np.zeros(2, np.uint32), None, np.empty(0), self._assumptions)
        init = functools.partial(step.init_params, self._program)
        return jax.eval_shape(init, task, self._floats(1, *self._shape))

    @staticmethod
    def _floats(*shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, np.float32)
