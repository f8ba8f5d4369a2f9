"""The software and hardware that a result came from."""

import contextlib
import importlib.metadata
import platform
from pathlib import Path

import jax

from cll_jax._base.version import __version__
from cll_jax.models.products import device_has_bfloat16
from cll_jax.training.devices import available_cores


def describe_environment() -> dict[str, str | int]:
    """The versions, the devices and the processor, as results.json records them."""
    libraries = ("jax", "flax", "optax", "numpy")
    return {
        "cll_jax": __version__,
        "python": platform.python_version(),
        **{name: importlib.metadata.version(name) for name in libraries},
        "backend": jax.default_backend(),
        "device": jax.devices()[0].device_kind,
        "devices": jax.device_count(),
        "processes": jax.process_count(),
        "processor": _processor(),
        "cores": available_cores(),
        "bfloat16": device_has_bfloat16(),
    }


def _processor() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
