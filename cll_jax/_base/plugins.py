"""Users' own functions and modules, named as `module:attribute`."""

import contextlib
import importlib
import inspect
import os
import sys
from typing import Any

from cll_jax._base.digests import digest
from cll_jax._base.errors import InputError


def import_object(reference: str) -> Any:
    """Imports `module:attribute`, looking in the current folder as `python -m` does."""
    module_name, _, attribute = reference.partition(":")
    folder = os.getcwd()
    sys.path.append(folder)
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(module_name.removesuffix(".py")), attribute)
    except (ImportError, AttributeError, SyntaxError, TypeError, ValueError) as error:
        raise InputError(f"Cannot import {reference!r}: {error}.") from error
    finally:
        sys.path.remove(folder)


def source_digest(definition: Any) -> str:
    """A hash of a function or class, so that stored runs of an older version are noticed.

    It covers the source, where Python keeps it, and the numbers that a function reads from outside.
    """
    definition = getattr(definition, "func", definition)  # of a functools.partial
    parts: list[Any] = []
    with contextlib.suppress(OSError, TypeError):
        parts.append(inspect.getsource(definition))
        scope = inspect.getclosurevars(definition)
        outside = {**scope.globals, **scope.nonlocals}
        parts.append({name: x for name, x in outside.items() if isinstance(x, int | float)})
    return digest(parts)
