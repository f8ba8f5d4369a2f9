"""One run as pure functions: its start, its training steps and its scores.

`Program` holds what changes the compiled code. Everything else is an array, so that runs stack.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax

from cll_jax._base.arrays import Arrays
from cll_jax._base.errors import InputError
from cll_jax.inputs.rows import Rows
from cll_jax.maths.arguments import Array, Scalar, Variables
from cll_jax.maths.ascent import ascent_objective, gradient_ascent, should_ascend
from cll_jax.maths.metrics import brier_score, hit_rate
from cll_jax.methods import Assumptions, Batch, Context, Loss, Method, MethodState
from cll_jax.methods.contract import View
from cll_jax.models.adapter import Network, own_rows
from cll_jax.models.convolution import takes_cpu_forms
from cll_jax.training.optimizers import Optimizer, at_rate

Carry = TypeVar("Carry")
# A step's key is folded with the number of each view, and with these for its further uses.
_FOR_AUGMENTING, _FOR_TRANSFORMING = 2**20, 2**20 + 1


@dataclasses.dataclass(frozen=True)
class Program:
    """What runs must have in common to be compiled together.

    Attributes:
        augment: Changes each example before the method sees it.
        code: A hash of what the user's own functions compute. They may call a helper that has been
            redefined since they were compiled.
    """

    network: Network
    method: Method
    loss: Loss | None
    optimizer: Optimizer
    batch_size: int
    augment: View | None = None
    code: str | None = None


class Task(NamedTuple):
    """What one run learns from.

    Attributes:
        key: Raw key data, for the initialisation, dropout and augmentation.
        labels: [n, K] counts, or any pytree of [n, ...] arrays that the method's objective reads.
        weights: [n].
        is_trained: For `Method.after_epoch`, an [n] mask of the rows that are not held out.
    """

    key: Array
    labels: chex.ArrayTree
    weights: Array
    assumptions: Assumptions
    beta: Scalar = 0.0
    gamma: Scalar = 1.0
    weight_decay: Scalar = 0.0
    is_trained: Array | None = None


class State(NamedTuple):
    """What one run carries from step to step. Checkpoints name their arrays after these fields.

    Attributes:
        params: The network's parameters under "model", and the method's under "method".
        collections: The network's other variables, such as batch statistics.
        memory: The method's state, for all the rows. It has no arrays if the method has none.
    """

    params: dict[str, chex.ArrayTree]
    collections: Variables
    optimizer: optax.OptState | None
    step: Array
    memory: MethodState = MethodState()

    def weights(self) -> dict[str, chex.ArrayTree]:
        """The part that predicting needs, as a `Predictor` takes it."""
        return {
            "params": self.params["model"],
            "collections": self.collections,
            "method": self.params["method"],
        }


class Scores(NamedTuple):
    """How well a run predicts.

    Attributes:
        test_hits: [K], how many test rows of each class it gets right.
        finite: Whether all the test rows' logits are.
        validation: The method's own loss over all the held-out rows, their hit rate and their
            Brier score. It is empty if no rows are held out.
    """

    test_hits: Array
    finite: Array
    validation: tuple[Array, ...]


class Totals(NamedTuple):
    """What the steps of an epoch add up to.

    Attributes:
        scores: Those after the last step, if they were asked for.
    """

    loss: Array
    ascents: Array
    scores: Scores | None = None


class Epoch(NamedTuple):
    """An epoch's [steps, batch] rows, and its number from 0. Runs with one seed share it."""

    rows: Array
    number: int | Array


class StoredInputs(NamedTuple):
    """Examples as they are stored. The network sees (x − shift)·scale."""

    x: Array | Rows
    shift: Scalar = 0.0
    scale: Scalar = 1.0


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Span:
    """The batches that one call works through.

    On a CPU both bounds are traced, so that all spans share a program. An accelerator would then
    report to the host after every step, to learn whether to go on. So there the length is compiled
    in, and the few lengths that occur have a program each.
    """

    start: int | Array
    stop: int | Array
    length: int | None = dataclasses.field(default=None, metadata={"static": True})

    def loop(self, body: Callable[[jax.Array, Carry], Carry], carry: Carry) -> Carry:
        """Calls `body` with the index of each batch in turn."""
        if self.length is None:
            return lax.fori_loop(self.start, self.stop, body, carry)
        return lax.fori_loop(0, self.length, lambda i, carry: body(self.start + i, carry), carry)


def init_params(program: Program, task: Task, example: jax.Array) -> tuple[Variables, Variables]:
    """The first `State.params` and collections. `example` is a batch of one scaled input."""
    model, collections = program.network.init(jax.random.fold_in(task.key, 0), example)
    return {"model": model, "method": program.method.init(task.assumptions)}, collections


def init_state(program: Program, task: Task, example: jax.Array) -> State:
    """The state before the first step."""
    params, collections = init_params(program, task, example)
    return State(params, collections, _optimizer(program, task, 0.0).init(params), jnp.int32(0))


def train_step(
    program: Program,
    state: State,
    task: Task,
    epoch: Epoch,
    index: jax.Array,
    x: jax.Array,
    rate: jax.Array,
    axis_name: str | None = None,
) -> tuple[State, Totals]:
    """One update on the epoch's batch `index`, whose scaled inputs are `x`.

    With `axis_name`, `x` is this device's part. The logits are gathered before the objective, so
    its per-class sums and counts, and any sign test on them, are those of the whole batch.
    """
    method, rows = program.method, epoch.rows[index]
    step_key = jax.random.fold_in(jax.random.fold_in(task.key, 1), state.step)
    labels, weights = jax.tree.map(lambda leaf: leaf[rows], (task.labels, task.weights))
    given = Context(task.assumptions, program.loss, state.params["method"], epoch.number)
    given = given._replace(state=_of_rows(state.memory, rows))
    if program.augment is not None:
        x = _augment(program.augment, jax.random.fold_in(step_key, _FOR_AUGMENTING), x, axis_name)
    if method.transform is not None:
        key, whole = jax.random.fold_in(step_key, _FOR_TRANSFORMING), _whole_batch(x, axis_name)
        x, labels, weights = method.transform(key, Batch(whole, _floats(labels), weights), given)
        x = own_rows(x, axis_name)

    def objective(params: Variables) -> tuple[jax.Array, tuple[jax.Array, Variables, MethodState]]:
        collections, outputs, features = state.collections, [], None
        for number, view in enumerate(method.views or (None,)):
            view_key, model_key = jax.random.split(jax.random.fold_in(step_key, number))
            viewed = x if view is None else _augment(view, view_key, x, axis_name)
            dense_inputs: list[jax.Array] = []
            on_dense = dense_inputs.append if method.reads_features and not number else None
            logits, collections = program.network.train(
                params["model"], collections, viewed, model_key, axis_name, on_dense
            )
            outputs.append(_whole_batch(logits, axis_name))
            if on_dense is not None:
                if not dense_inputs:
                    raise InputError(
                        f"{method.name} reads features, but the model has no dense layer."
                    )
                features = _whole_batch(dense_inputs[-1], axis_name)
        context = given._replace(
            params=params["method"], view_logits=tuple(outputs[1:]), features=features
        )
        terms = method.objective(outputs[0], labels, weights, context)
        value = ascent_objective(terms, task.beta) if method.ascends else jnp.sum(terms)
        remembered = context.state
        if method.after_step is not None:
            seen = lax.stop_gradient((outputs[0], context.params, context.view_logits, features))
            context = given._replace(params=seen[1], view_logits=seen[2], features=seen[3])
            new = method.after_step(seen[0], _floats(labels), weights, context)
            remembered = _like(remembered, new, f"The after_step of {method.name}")
        return value, (terms, collections, remembered)

    with_gradient = jax.value_and_grad(objective, has_aux=True)
    (value, (terms, collections, remembered)), grads = with_gradient(state.params)
    if axis_name is not None:
        # Every device differentiated the whole objective, so a sum would count each part once for
        # each device.
        grads = lax.pmean(grads, axis_name)
    ascended = method.ascends & should_ascend(terms, task.beta)

    def minimised(params: Variables, value: jax.Array) -> jax.Array:
        """The quantity whose gradient the optimiser gets, for one that asks for more than that."""
        decay = task.weight_decay / 2 * optax.tree.norm(params, squared=True)
        return jnp.where(ascended, -value, value) + decay

    def value_fn(params: Variables) -> jax.Array:
        # The mean changes no value, and averages a line search's gradients as those above.
        shared = params if axis_name is None else lax.pmean(params, axis_name)
        return minimised(params, objective(shared)[0])

    extra = {"class_risks": terms, "value": minimised(state.params, value), "value_fn": value_fn}
    updates, optimizer = _optimizer(program, task, rate).update(
        grads, state.optimizer, state.params, **extra
    )
    params, memory = optax.apply_updates(state.params, updates), state.memory
    if method.after_step is not None:
        by_row = jax.tree.map(lambda old, new: old.at[rows].set(new), memory.rows, remembered.rows)
        memory = MethodState(by_row, remembered.run)
    return (
        State(params, collections, optimizer, state.step + 1, memory),
        Totals(jnp.sum(terms).astype(jnp.float32), ascended.astype(jnp.int32)),
    )


def end_epoch(
    program: Program, axis_name: str | None, state: State, task: Task, epoch: Epoch, shared: None
) -> State:
    """Calls `Method.after_epoch`, from which the held-out rows' labels are hidden."""
    method, is_trained = program.method, task.is_trained
    assert method.after_epoch is not None and is_trained is not None
    context = Context(task.assumptions, program.loss, state.params["method"], epoch.number)
    labels, weights = _floats(task.labels) * is_trained[:, None], _floats(task.weights * is_trained)
    new = method.after_epoch(labels, weights, context._replace(state=state.memory))
    return state._replace(memory=_like(state.memory, new, f"The after_epoch of {method.name}"))


def train_span(
    program: Program,
    axis_name: str | None,
    carry: tuple[State, Totals],
    per_run: tuple[Task, jax.Array],
    per_group: tuple[Epoch, jax.Array | None],
    shared: tuple[StoredInputs, Span],
) -> tuple[State, Totals]:
    """The steps of a span of an epoch, as one compiled loop. Each step has its own rate."""
    (task, rates), (epoch, streamed), (inputs, span) = per_run, per_group, shared

    def body(index: jax.Array, carry: tuple[State, Totals]) -> tuple[State, Totals]:
        state, totals = carry
        x = _scaled_batch(inputs, epoch.rows, streamed, span, index, axis_name)
        state, added = train_step(program, state, task, epoch, index, x, rates[index], axis_name)
        return state, Totals(totals.loss + added.loss, totals.ascents + added.ascents)

    return span.loop(body, carry)


def predict_span(
    program: Program,
    axis_name: str | None,
    logits: jax.Array,
    state: State,
    per_group: tuple[jax.Array, jax.Array | None],
    shared: tuple[StoredInputs, Span],
) -> jax.Array:
    """Fills a span of the [batches, batch, K] `logits`, in evaluation mode."""
    (rows, streamed), (inputs, span) = per_group, shared

    def body(index: jax.Array, logits: jax.Array) -> jax.Array:
        x = _scaled_batch(inputs, rows, streamed, span, index, axis_name)
        part = program.network.predict(state.params["model"], state.collections, x)
        return logits.at[index].set(_whole_batch(part, axis_name))

    return span.loop(body, logits)


def score(
    program: Program,
    axis_name: str | None,
    carry: None,
    per_run: tuple[chex.ArrayTree, MethodState, Task, jax.Array, jax.Array | None],
    held_out: jax.Array,
    test_classes: jax.Array,
) -> Scores:
    """Scores what `predict_span` gave for the test rows and for the [n] `held_out` ones.

    `per_run` starts with the method's parameters and its state.
    """
    params, memory, task, test_logits, held_out_logits = per_run
    size = test_logits.shape[-1]
    logits = test_logits.reshape(-1, size)[: len(test_classes)]
    decoded = program.method.decode(logits, Context(task.assumptions, None, params))
    correct = (jnp.argmax(decoded, -1) == test_classes).astype(jnp.int32)
    scores = Scores(
        jnp.bincount(test_classes, correct, length=size), jnp.isfinite(logits).all(), ()
    )
    if held_out_logits is None:
        return scores
    logits = held_out_logits.reshape(-1, size)[: len(held_out)]
    labels, weights = jax.tree.map(lambda leaf: leaf[held_out], (task.labels, task.weights))
    context = Context(task.assumptions, program.loss, params, state=_of_rows(memory, held_out))
    validation = _validate(program, context, logits, labels, weights)
    return scores._replace(validation=validation)


def _validate(
    program: Program,
    context: Context,
    logits: jax.Array,
    labels: jax.Array,
    weights: jax.Array,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    assumptions, params = context.assumptions, context.params
    loss = jnp.sum(program.method.objective(logits, labels, weights, context))
    scores = program.method.decode(logits, Context(assumptions, None, params))
    chances = jax.nn.softmax(scores)
    if not program.method.supervised:
        chances = jnp.matmul(chances, assumptions.t_hat, precision="highest")
    # A true label rules out every other class.
    ruled_out = labels == 0 if program.method.supervised else labels
    hits = hit_rate(jnp.argmax(scores, -1), ruled_out, logits.shape[-1], weights)
    return loss, hits, brier_score(chances, labels, weights)


def _scaled(inputs: StoredInputs, x: Array) -> jax.Array:
    """(x − shift)·scale in float32, for a batch of stored examples."""
    shift, scale = (jnp.broadcast_to(value, x.shape) for value in (inputs.shift, inputs.scale))
    return (jnp.asarray(x, jnp.float32) - shift) * scale


def _scaled_batch(
    inputs: StoredInputs,
    rows: Array,
    streamed: jax.Array | None,
    span: Span,
    index: jax.Array,
    axis_name: str | None,
) -> jax.Array:
    if streamed is None:
        return _scaled(inputs, inputs.x[own_rows(rows[index], axis_name)])
    return _scaled(inputs, own_rows(streamed[index - span.start], axis_name))


def _of_rows(memory: MethodState, rows: Array) -> MethodState:
    return memory._replace(rows=jax.tree.map(lambda leaf: leaf[rows], memory.rows))


def _floats(labels: chex.ArrayTree) -> jax.Array:
    """Counts are stored as bytes, whose arithmetic would wrap round."""
    return jnp.asarray(labels, jnp.float32)


def _like(old: MethodState, new: object, source: str) -> MethodState:
    """The new state in the old one's types. A compiled loop cannot carry any other shape."""
    shapes = [jax.tree.map(jnp.shape, each) for each in (old, new)]
    if not isinstance(new, MethodState) or shapes[0] != shapes[1]:
        raise InputError(f"{source} must give the shapes {shapes[0]}, but gave {shapes[1]}.")
    return jax.tree.map(lambda like, leaf: jnp.asarray(leaf, like.dtype), old, new)


def _augment(view: View, key: jax.Array, images: jax.Array, axis_name: str | None) -> jax.Array:
    """Each row has its own key, which is the same however the batch is split."""
    rows = len(images) * (1 if axis_name is None else lax.axis_size(axis_name))
    keys = own_rows(jax.random.split(key, rows), axis_name)
    # Under vmap an image goes through every branch of a random choice, which is slow on a CPU.
    if takes_cpu_forms():
        changed = lax.map(lambda pair: view(*pair), (keys, images))
    else:
        changed = jax.vmap(view)(keys, images)
    if not isinstance(changed, jax.Array):
        raise InputError("An augmentation must give one array, which is the changed example.")
    return changed


def _whole_batch(part: jax.Array, axis_name: str | None) -> jax.Array:
    part = part.astype(jnp.float32)
    return part if axis_name is None else lax.all_gather(part, axis_name, tiled=True)


def _optimizer(program: Program, task: Task, rate: Scalar) -> optax.GradientTransformationExtraArgs:
    # As in PyTorch, the decay is added to the gradient. That happens after an ascent step has
    # flipped the gradient's sign, so the decay always shrinks the weights.
    decay = optax.add_decayed_weights(task.weight_decay)
    optimizer = optax.chain(decay, at_rate(program.optimizer, rate))
    if program.method.ascends:
        return gradient_ascent(optimizer, task.beta, task.gamma)
    return optimizer


def state_arrays(state: State) -> Arrays:
    """The leaves of a stacked state, named by their paths."""
    return {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state)}


def restored(blank: State, arrays: Arrays) -> State:
    """The stacked state in a checkpoint's arrays. `blank` is the state of one run."""

    def stored_leaf(path: jax.tree_util.KeyPath, like: jax.Array) -> np.ndarray:
        name = jax.tree_util.keystr(path)
        if name not in arrays or arrays[name].shape[1:] != like.shape:
            raise InputError(f"The checkpoint does not fit the model at {name}.")
        return arrays[name].astype(like.dtype, copy=False)

    return jax.tree.map_with_path(stored_leaf, blank)
