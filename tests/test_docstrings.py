"""Every public name is documented, and every example in a docstring gives what it shows."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import cll_jax

ROOT = Path(__file__).parent.parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("cll_jax/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


def public_objects():
    """Yields each public function and class, and the public methods that this package defines."""
    members = [getattr(cll_jax, name) for name in cll_jax.__all__]
    for module in (cll_jax, *filter(inspect.ismodule, members)):
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.ismodule(value):
                continue
            yield pytest.param(value, id=f"{module.__name__}.{name}")
            if not inspect.isclass(value):
                continue
            for member, method in inspect.getmembers(value, inspect.isroutine):
                is_ours = (getattr(method, "__module__", None) or "").startswith("cll_jax.")
                # A function under another name is a field's default, and no method.
                if is_ours and method.__name__ == member and not member.startswith("_"):
                    yield pytest.param(method, id=f"{module.__name__}.{name}.{member}")


def section(value, title):
    pattern = rf"^{title}:\n((?:    .*\n|\n)+)"
    return "".join(re.findall(pattern, inspect.cleandoc(value.__doc__ or "") + "\n", re.MULTILINE))


@pytest.mark.parametrize("value", list(public_objects()))
def test_a_public_name_has_its_arguments_its_result_and_an_example(value):
    assert ">>> " in section(value, "Examples")
    if inspect.isclass(value) and not section(value, "Args"):
        # Users do not make a result or an error, so they need only its attributes.
        assert section(value, "Attributes") or issubclass(value, Exception)
        return
    signature = inspect.signature(value)
    # Flax gives every module the parameters `parent` and `name`.
    parameters = {name for name in signature.parameters if not name.startswith("_")}
    described = re.findall(r"^    \**(\w+):", section(value, "Args"), re.MULTILINE)
    assert parameters - {"self", "parent", "name"} <= set(described)
    if not inspect.isclass(value) and signature.return_annotation not in (None, "None"):
        assert section(value, "Returns")


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
def test_the_examples_give_what_they_show(module, beside_examples):
    results = doctest.testmod(importlib.import_module(module), optionflags=doctest.ELLIPSIS)
    assert results.attempted > 0
    assert results.failed == 0
