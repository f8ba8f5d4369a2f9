import cll_jax


def test_every_public_name_exists():
    assert all(getattr(cll_jax, name) is not None for name in cll_jax.__all__)


def test_importing_is_light_and_changes_no_setting(spawn):
    script = """
import os, sys, jax
config, environment = dict(jax.config.values), dict(os.environ)
import cll_jax
heavy = {"flax", "pandas", "sklearn", "matplotlib", "tensorflow_datasets"} & set(sys.modules)
cll_jax.sweep
changed = [name for name in config if jax.config.values[name] != config[name]]
print(sorted(heavy), changed, environment == dict(os.environ))
jax.config.update("jax_num_cpu_devices", 3)  # fails once a backend has started
"""
    process = spawn("-c", script)
    output, errors = process.communicate(timeout=120)
    assert (process.returncode, output.strip()) == (0, "[] [] True"), errors
