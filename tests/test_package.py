"""What importing the package gives, and what it leaves alone."""

import ast
import collections
import importlib.metadata
import re
import sys
import tomllib
from pathlib import Path

import pytest

import cll_jax

ROOT = Path(__file__).parent.parent


def test_the_public_modules_are_attributes_of_a_fresh_import(spawn):
    script = (
        "import cll_jax as c; print(c.models.MLP(3).hidden, c.losses.__name__, 'load' in dir(c))"
    )
    process = spawn("-c", script)
    assert process.communicate(timeout=120) == ("500 cll_jax.losses True\n", "")


def test_a_star_import_gives_each_public_object_under_its_own_name():
    names = {}
    exec("from cll_jax import *", names)
    assert [names[name].__name__.rpartition(".")[2] for name in cll_jax.__all__] == cll_jax.__all__
    with pytest.raises(AttributeError, match="lossess"):
        _ = cll_jax.lossess


def test_importing_is_light_and_changes_no_setting(spawn):
    script = """
import os, sys, jax
config, environment = dict(jax.config.values), dict(os.environ)
import cll_jax
cll_jax.losses, cll_jax.theory, cll_jax.backward_correction
heavy = {"flax", "pandas", "sklearn", "matplotlib", "tensorflow_datasets"} & set(sys.modules)
cll_jax.sweep
changed = [name for name in config if jax.config.values[name] != config[name]]
print(sorted(heavy), changed, environment == dict(os.environ))
jax.config.update("jax_num_cpu_devices", 3)  # fails once a backend has started
"""
    process = spawn("-c", script)
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, output.strip()) == (0, "[] [] True"), errors


def test_no_class_name_stands_twice():
    sources = (path.read_text("utf-8") for path in ROOT.glob("cll_jax/**/*.py"))
    names = collections.Counter(re.findall(r"^class (\w+)", "\n".join(sources), re.MULTILINE))
    assert [name for name, count in names.items() if count > 1] == []


def imported_packages():
    for path in ROOT.glob("cll_jax/**/*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_every_library_that_is_imported_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], *extras["encoders"], *extras["tensorflow"]]
    declared = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in requirements}
    installed = importlib.metadata.packages_distributions()
    for package in set(imported_packages()) - sys.stdlib_module_names - {"cll_jax"}:
        providers = {name.lower().replace("-", "_") for name in installed.get(package, [package])}
        assert providers & declared, package
