"""Users' own functions and modules, named as `module:attribute`."""

import contextlib
import importlib
import inspect
import os
import pkgutil
import sys
from collections.abc import Callable

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError


def import_object(reference: str) -> object:
    """Imports `module:attribute`, looking in the current folder after the installed packages."""
    folder = os.getcwd()
    sys.path.append(folder)
    try:
        importlib.invalidate_caches()
        return pkgutil.resolve_name(reference.replace(".py:", ":"))
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"Cannot import {reference!r}: {error}.") from error
    finally:
        # The folder may have been on the path already, so only this very string is taken out.
        sys.path[:] = [entry for entry in sys.path if entry is not folder]


def source_digest(definition: Callable[..., object]) -> str:
    """Hashes a function or class, so that runs stored by an older version of it are noticed.

    The hash covers the source, if Python has it, and the numbers that a function reads from its
    module or its closure. Stored runs are known by it, so what it covers must not change.
    """
    # A functools.partial has no source. Its arguments are part of the run's name instead.
    definition = getattr(definition, "func", definition)
    parts: list[object] = []
    with contextlib.suppress(OSError, TypeError):
        parts.append(inspect.getsource(definition))
        scope = inspect.getclosurevars(definition)
        outside = {**scope.globals, **scope.nonlocals}
        parts.append({name: x for name, x in outside.items() if isinstance(x, int | float)})
    return digest(parts)
