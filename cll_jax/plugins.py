"""Users' own functions and modules, named as `module:attribute`."""

import contextlib
import hashlib
import importlib
import inspect
import os
import sys
from typing import Any

from cll_jax.errors import InputError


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
    """A hash of a function's or class's source, so that stored runs of an older one are noticed.

    Empty where Python keeps no source.
    """
    with contextlib.suppress(OSError, TypeError):
        return hashlib.sha256(inspect.getsource(definition).encode()).hexdigest()[:12]
    return ""
