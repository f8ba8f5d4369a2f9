"""Setting up JAX for a command: cores, other machines and the compilation cache."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator

import jax

from cll_jax._base.errors import InputError
from cll_jax._base.files import compiled_dir
from cll_jax.cli.shared import console, signals
from cll_jax.cli.shared.flags import Values
from cll_jax.inputs.encoders.devices import leave_room_for_encoders
from cll_jax.training import cluster
from cll_jax.training.devices import use_all_cores
from cll_jax.training.hardware import Execution

_CACHE_BYTES = 2**30


def start_jax() -> None:
    """Uses every core and keeps compiled programs between commands."""
    leave_room_for_encoders()
    # This fails only if JAX is already running, in a program that calls a command as a function.
    with contextlib.suppress(RuntimeError):
        use_all_cores()
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    folder = compiled_dir()
    with contextlib.suppress(OSError):
        # Whoever can write this folder can run code in the process.
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)


@contextlib.contextmanager
def running(values: Values) -> Iterator[Execution]:
    """Starts JAX as the execution flags say, and words an interruption or a lost process."""
    start_jax()
    if values["peer_timeout"] < 1:
        raise InputError(f"--peer_timeout must be at least 1, got {values['peer_timeout']}.")
    cluster.join(
        values["coordinator"], values["num_processes"], values["process_id"], values["peer_timeout"]
    )
    resume = "The same command resumes from the last checkpoint."
    try:
        with signals.advising(resume):
            yield Execution(
                **{field.name: values[field.name] for field in dataclasses.fields(Execution)}
            )
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        if "RESOURCE_EXHAUSTED" in cause:
            raise InputError("The device ran out of memory. Give a lower --memory_gb.") from error
        if jax.process_count() == 1 or isinstance(error, InputError):
            raise
        console.note(f"error: Lost contact with another process ({cause}). {resume}")
        sys.stdout.flush()
        # An ordinary exit would wait for the lost process to say goodbye.
        os._exit(1)
