"""Runs on devices. The only module that calls `jax.pmap`."""

import contextlib
import dataclasses
import functools
import math
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
import psutil
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import ArrayLike

Tree = TypeVar("Tree")
AXIS = "devices"
# XLA's CPU devices use a host array in place only if it is aligned to this many bytes.
_ALIGNMENT = 64


def use_all_cores() -> None:
    """Makes each CPU core a JAX device, so that sweeps and batches spread over them.

    The command line does this by itself, and importing the library does not. Call it before any
    other JAX operation. A device count that you have already set, in JAX's configuration or in
    `XLA_FLAGS`, is kept. It changes nothing for a GPU or a TPU.

    Raises:
        RuntimeError: JAX has already started, and no device count had been set.

    Examples:
        >>> import cll_jax
        >>> import jax
        >>> cll_jax.use_all_cores()
        >>> jax.local_device_count("cpu") >= 1
        True
    """
    flags = os.environ.get("XLA_FLAGS", "")
    chosen = jax.config.values["jax_num_cpu_devices"] >= 0
    if not chosen and "xla_force_host_platform_device_count" not in flags:
        jax.config.update("jax_num_cpu_devices", available_cores())


def available_cores() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    import joblib

    return joblib.cpu_count()


def device_memory() -> int:
    """The bytes that one device may use. It is the same on every call, so plans repeat."""
    device = jax.local_devices()[0]
    if limit := (device.memory_stats() or {}).get("bytes_limit"):
        return int(0.8 * limit)
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as quota:
        total = min(total, int(quota.read()))
    return total // 2


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a stack of runs sits on devices.

    Attributes:
        devices: The devices of every process, in the order of the processes.
        split_batch: Every device holds every run and takes a part of each batch. Otherwise the
            runs are dealt out, with copies of the last filling any gap.
        vectorised: A device's groups go through vmap. Otherwise the program takes them in turn.
        group_size: So many neighbouring runs form a group, which shares its batches. They go
            through vmap, so the inputs are gathered once and the first layer is one wide product.
    """

    devices: tuple[jax.Device, ...]
    split_batch: bool = False
    vectorised: bool = False
    group_size: int = 1

    @property
    def batch_axis(self) -> str | None:
        return AXIS if self.split_batch else None

    @property
    def local_devices(self) -> list[jax.Device]:
        return [device for device in self.devices if device.process_index == jax.process_index()]

    def parallel(self, function: Callable[[Any, Any, Any, Any], Tree]) -> Callable[..., Tree]:
        """Compiles one run's `function(carry, per_run, per_group, shared)` for the whole stack.

        `shared` comes from `place_shared` and the others from `place_runs`, where `per_group` has a
        leading axis of groups. The buffers of `carry` are donated to the result.
        """
        size = self.group_size

        def on_device(carry: Any, per_run: Any, per_group: Any, shared: Any) -> Tree:
            def one_group(group: tuple[Any, Any]) -> Tree:
                runs, common = group

                def one_run(run: tuple[Any, Any]) -> Tree:
                    return function(*run, common, shared)

                return one_run(runs) if size == 1 else jax.vmap(one_run)(runs)

            runs = carry, per_run
            if size > 1:
                runs = jax.tree.map(
                    lambda leaf: leaf.reshape(len(leaf) // size, size, *leaf.shape[1:]), runs
                )
            groups = runs, per_group
            done = (
                jax.vmap(one_group)(groups) if self.vectorised else jax.lax.map(one_group, groups)
            )
            return (
                jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2), done) if size > 1 else done
            )

        return jax.pmap(on_device, AXIS, devices=self.devices, donate_argnums=0)

    def place_runs(self, tree: Tree) -> Tree:
        """Moves host arrays with a leading axis of runs to the devices, as fresh buffers."""

        def place(leaf: np.ndarray) -> jax.Array:
            if self.split_batch:
                return self._assemble([leaf.copy() for _ in self.local_devices])
            per_device = math.ceil(len(leaf) / len(self.devices))
            starts = [self.devices.index(device) * per_device for device in self.local_devices]
            shares = [np.arange(start, start + per_device) for start in starts]
            return self._assemble([leaf.take(runs, axis=0, mode="clip") for runs in shares])

        return jax.tree.map(place, tree)

    def place_shared(self, tree: Tree) -> Tree:
        """Gives every device the same arrays. CPU devices share one copy."""

        def place(leaf: ArrayLike) -> jax.Array:
            return self._assemble([_aligned(as_device_type(leaf))] * len(self.local_devices))

        return jax.tree.map(place, tree)

    def fetch_runs(self, tree: Tree, count: int) -> Tree:
        """The inverse of `place_runs` for `count` runs. Every process gets them all."""
        tree = jax.device_get(tree)
        if self.split_batch:
            return jax.tree.map(lambda leaf: leaf[0].copy(), tree)
        if jax.process_count() > 1:
            tree = multihost_utils.process_allgather(tree, tiled=True)
        return jax.tree.map(lambda leaf: np.concatenate(leaf)[:count], tree)

    def _assemble(self, parts: list[np.ndarray]) -> jax.Array:
        """One array with a leading axis of this process's devices, from each device's part."""
        devices = self.local_devices
        shards = [jax.device_put(part[None], on) for part, on in zip(parts, devices, strict=True)]
        shape = (len(parts), *parts[0].shape)
        return jax.make_array_from_single_device_arrays(shape, _sharding(tuple(devices)), shards)


def as_device_type(value: ArrayLike) -> np.ndarray:
    """A host array of the type that it has on a device, whether or not 64-bit mode is on."""
    array = np.asarray(value)
    narrow = {"float64": np.float32, "int64": np.int32}.get(array.dtype.name, array.dtype)
    return array.astype(narrow, copy=False)


def stack(trees: list[Tree]) -> Tree:
    """Stacks like trees on the host, along a new leading axis of runs."""
    return jax.tree.map(lambda *leaves: np.stack([as_device_type(leaf) for leaf in leaves]), *trees)


def unstack(tree: Tree, run: int) -> Tree:
    """A copy of one run's part of a stacked tree."""
    return jax.tree.map(lambda leaf: np.array(leaf[run]), tree)


@functools.cache
def _sharding(devices: tuple[jax.Device, ...]) -> NamedSharding:
    return NamedSharding(Mesh(np.array(devices), (AXIS,)), PartitionSpec(AXIS))


def _aligned(array: np.ndarray) -> np.ndarray:
    """The array, or a copy of it, at an address that CPU devices can use in place."""
    if array.ndim == 0 or (array.flags.c_contiguous and array.ctypes.data % _ALIGNMENT == 0):
        return array
    raw = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    copy = raw[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
