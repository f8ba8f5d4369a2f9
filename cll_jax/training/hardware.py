"""Choosing how runs use the hardware, from the size of their program."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import flax.errors
import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

from cll_jax._base.errors import InputError
from cll_jax.training import cluster
from cll_jax.training.devices import Layout, device_memory

if TYPE_CHECKING:  # Every command imports this module, and only training needs optax.
    from cll_jax.training.step import Program

# On a CPU, vmap keeps up with a loop only for steps this small, and lets far more run at once.
_CPU_VMAP_FLOPS = 2e6
# Runs that are taken in turn gain nothing from a larger stack, and a small one is stored sooner.
_CPU_RUNS_IN_TURN = 8
_MAX_RUNS_PER_DEVICE = 256
_MIN_ROWS_PER_DEVICE = 16
# Unless weights are used this often, their gradient costs as much to exchange as to compute.
_USES_WORTH_A_SPLIT = 4
# A CPU call is cut to a few seconds' work, so that progress moves and Ctrl-C answers.
_CPU_FLOPS_PER_CALL = 4e11


@dataclasses.dataclass(frozen=True)
class Footprint:
    """The size of one run's training step, read from its shapes.

    Attributes:
        uses_per_weight: How often a weight is multiplied for one example, on average. It is 1 in a
            dense network.
    """

    flops: float
    run_bytes: int
    convolutional: bool
    uses_per_weight: float


@dataclasses.dataclass(frozen=True)
class Execution:
    """How the work is carried out, which never changes what a run learns. See `sweep`."""

    memory_gb: float | None = None
    split_batch: bool | None = None
    checkpoint_seconds: float = 30.0
    evaluate_every: int = 1

    def __post_init__(self) -> None:
        if self.memory_gb is not None and not 0 < self.memory_gb < math.inf:
            raise InputError(f"memory_gb must be above 0, got {self.memory_gb}.")
        if self.evaluate_every < 1:
            raise InputError(f"evaluate_every must be at least 1, got {self.evaluate_every}.")

    @functools.cached_property
    def memory(self) -> int:
        """The bytes of one device, of which half are for the inputs and half for the runs."""
        local = device_memory() if self.memory_gb is None else int(self.memory_gb * 2**30)
        return cluster.from_leader(local)

    def keeps_resident(self, input_bytes: int) -> bool:
        """Whether inputs of this size stay on the devices, or are streamed to them."""
        return input_bytes <= self.memory // 2


@functools.cache
def footprint(program: "Program", example_shape: tuple[int, ...], num_classes: int) -> Footprint:
    """Traces the network once, which also refuses one that does not fit the data."""
    network = program.network
    batch = jax.ShapeDtypeStruct((program.batch_size, *example_shape), jnp.float32)
    try:
        variables = jax.eval_shape(network.init, jax.random.key(0), batch)
        traced, logits = jax.make_jaxpr(network.predict, return_shape=True)(*variables, batch)
    except (TypeError, flax.errors.FlaxError) as error:
        raise InputError(f"The model fails on a batch of shape {batch.shape}: {error}") from error
    if getattr(logits, "shape", None) != (program.batch_size, num_classes):
        raise InputError(
            f"The model must give logits of shape {(program.batch_size, num_classes)}, one for "
            f"each class, but gave {getattr(logits, 'shape', type(logits).__name__)}."
        )
    equations = list(_equations(traced.jaxpr))
    views = max(1, len(program.method.views))
    activations = sum(_size(out) for equation, _ in equations for out in equation.outvars)
    parameters = sum(leaf.size for leaf in jax.tree.leaves(variables))
    forward = sum(times * _flops(equation) for equation, times in equations)
    return Footprint(
        # The backward pass costs twice as much as the forward one.
        flops=3 * views * forward,
        # A run holds its parameters, their gradients and two moments, with room for a copy of each.
        run_bytes=4 * (8 * parameters + views * activations),
        convolutional=any(eq.primitive.name == "conv_general_dilated" for eq, _ in equations),
        uses_per_weight=forward / (2 * program.batch_size * max(1, parameters)),
    )


def chunk_size(size: Footprint, task_bytes: int, execution: Execution) -> int:
    """How many runs train at once."""
    devices = 1 if execution.split_batch else jax.device_count()
    # CPU devices draw on one memory.
    sharing = jax.local_device_count() if _on_cpu() else 1
    fitting = execution.memory // 2 // sharing // (size.run_bytes + task_bytes)
    most = _MAX_RUNS_PER_DEVICE if _vectorises(size) else _CPU_RUNS_IN_TURN
    return devices * max(1, min(fitting, most))


def choose_layout(
    size: Footprint, orders: Sequence[int], batch_size: int, execution: Execution
) -> Layout:
    """Spreads the runs over the devices, or splits the batch of one that is worth it.

    `orders` has a number for each run, which is equal for runs that take the same batches.
    """
    devices = tuple(sorted(jax.devices(), key=lambda device: (device.process_index, device.id)))
    runs = len(orders)
    parts = _batch_parts(size, runs, batch_size, execution)
    if parts > 1:
        devices = devices[:parts]
    elif execution.split_batch and len(devices) > 1:
        raise InputError(f"A batch of {batch_size} cannot be split over {len(devices)} devices.")
    elif jax.process_count() == 1:
        devices = devices[:runs]
    per_device = runs if parts > 1 else math.ceil(runs / len(devices))
    # All groups have one size, and none may straddle two orders or two devices.
    group = math.gcd(per_device, *(len(list(alike)) for _, alike in itertools.groupby(orders)))
    # On a CPU, vmap slows a convolution down, and a tiny step gains less than compiling anew costs.
    if _on_cpu() and (size.convolutional or _vectorises(size)):
        group = 1
    return Layout(devices, parts > 1, _vectorises(size) and per_device > group, group)


def steps_per_call(size: Footprint, runs: int) -> int:
    """The most steps that one call of the compiled epoch takes."""
    if not _on_cpu():
        return 2**30
    runs_per_device = math.ceil(runs / jax.device_count())
    return max(1, int(_CPU_FLOPS_PER_CALL / max(1, size.flops * runs_per_device)))


def _batch_parts(size: Footprint, runs: int, batch_size: int, execution: Execution) -> int:
    """Over how many devices a batch is split."""
    worthwhile = runs == 1 and size.uses_per_weight >= _USES_WORTH_A_SPLIT
    wanted = worthwhile if execution.split_batch is None else execution.split_batch
    if not wanted:
        return 1
    most = batch_size if execution.split_batch else batch_size // _MIN_ROWS_PER_DEVICE
    devices = jax.device_count()
    # Every process has to take part in every program, so several of them use all their devices.
    counts = [devices] if jax.process_count() > 1 else range(devices, 1, -1)
    return next((count for count in counts if count <= most and batch_size % count == 0), 1)


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def _vectorises(size: Footprint) -> bool:
    return not _on_cpu() or (not size.convolutional and size.flops < _CPU_VMAP_FLOPS)


def _equations(jaxpr: Jaxpr, times: int = 1) -> Iterator[tuple[JaxprEqn, int]]:
    """The operations of a program and of its inner calls and loops, and how often each is run."""
    for equation in jaxpr.eqns:
        inner = [getattr(value, "jaxpr", value) for value in equation.params.values()]
        inner = [value for value in inner if hasattr(value, "eqns")]
        is_loop = equation.primitive.name == "scan"
        # A loop's results are arrays of their own, while a call's are those of its operations.
        if is_loop or not inner:
            yield equation, times
        for value in inner:
            yield from _equations(value, times * (equation.params["length"] if is_loop else 1))


def _flops(equation: JaxprEqn) -> float:
    """The arithmetic of a matrix product or a convolution. All else counts as free."""
    if equation.primitive.name not in ("dot_general", "conv_general_dilated"):
        return 0.0
    left, right = equation.invars
    numbers = equation.params["dimension_numbers"]
    if equation.primitive.name == "dot_general":
        (contracted, _), _ = numbers
        terms = math.prod(_shape(left)[axis] for axis in contracted)
    else:
        output_channels = _shape(right)[numbers.rhs_spec[0]]
        terms = _size(right) // output_channels
    # Each term of each output takes a multiplication and an addition.
    return 2.0 * terms * _size(equation.outvars[0])


def _shape(variable: Var | Literal) -> tuple[int, ...]:
    return getattr(variable.aval, "shape", ())


def _size(variable: Var | Literal) -> int:
    return math.prod(_shape(variable))
