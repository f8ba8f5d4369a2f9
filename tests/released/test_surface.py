"""Every name, parameter and flag of a release keeps working. Each release has a folder here."""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import pytest

SURFACES = [json.loads(path.read_text()) for path in Path(__file__).parent.glob("*/surface.json")]
NAMES = [entry for surface in SURFACES for entry in surface["names"].items()]
FLAGS = [entry for surface in SURFACES for entry in surface["flags"].items()]


def parameters(function):
    """Each parameter's name, kind and default, less `self` and the two that Flax adds."""
    return [
        [p.name, p.kind.name.lower(), None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
        if p.name not in ("self", "parent", "name")
    ]


def positional(listed):
    return [entry for entry in listed if entry[1] == "positional_or_keyword"]


@pytest.mark.parametrize(("name", "released"), NAMES, ids=[name for name, _ in NAMES])
def test_a_released_name_takes_the_arguments_that_it_took(name, released):
    value = pkgutil.resolve_name(name)
    owner, _, member = name.rpartition(".")
    if inspect.ismodule(module := pkgutil.resolve_name(owner)):
        assert member in module.__all__
    if released is not None:
        now = parameters(value)
        assert [entry for entry in released if entry not in now] == []
        assert positional(now)[: len(positional(released))] == positional(released)
        required = [entry for entry in now if entry[2] is None]
        assert [entry for entry in required if entry not in released] == []


@pytest.mark.parametrize(("command", "released"), FLAGS, ids=[command for command, _ in FLAGS])
def test_a_released_command_has_the_flags_that_it_had(cli, command, released):
    status, text, _ = cli(command, "--help")
    assert status == 0
    assert set(released) <= set(re.findall(r"^  --(\w+)", text, re.MULTILINE))


def test_sweep_takes_the_settings_that_it_took():
    from cll_jax.sweeps.settings import OPTIONS

    assert {name for surface in SURFACES for name in surface["settings"]} <= set(OPTIONS)
