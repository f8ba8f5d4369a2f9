"""A strict set-up: four CPU devices, no implicit rank promotion, and a private cache."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import hypothesis
import jax
import jax.extend
import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
# All workers and subprocesses share one cache, which is new for each run unless a folder is named.
if "CLL_JAX_TEST_CACHE" not in os.environ:
    OWN_CACHE = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    os.environ["CLL_JAX_TEST_CACHE"] = OWN_CACHE.name
os.environ["CLL_JAX_CACHE"] = os.environ["CLL_JAX_TEST_CACHE"]
# Compiling takes longer than these small programs run, so XLA optimises them less.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1" + (
    " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 11) else ""
)
DATA = os.environ.get("CLL_JAX_TEST_DATA")
os.environ.pop("CLL_JAX_DATA", None)
# A shell ignores Ctrl-C in background jobs, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_rank_promotion", "raise")
# Compiled programs are kept between runs. Subprocesses read these two from the environment.
for option, value in {
    "jax_compilation_cache_dir": str(ROOT / ".pytest_cache" / "compiled"),
    "jax_persistent_cache_min_compile_time_secs": 0.05,
}.items():
    jax.config.update(option, value)
    os.environ[option.upper()] = str(value)
hypothesis.settings.register_profile(
    "quick", max_examples=20, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True, scope="module")
def _bounded_programs():
    """A compiled program holds dozens of memory mappings, and Linux allows a process 65,530."""
    if len(jax.extend.backend.get_backend().live_executables()) > 1000:
        jax.clear_caches()


@pytest.fixture
def real_data():
    """Finds a file of real data, or skips the test."""

    def find(name):
        if not (DATA and Path(DATA, name).exists()):
            pytest.skip(f"{name} is not in the folder that CLL_JAX_TEST_DATA names")
        return Path(DATA, name).absolute()

    return find


@pytest.fixture
def beside_examples(tmp_path, monkeypatch):
    """Works in a folder that holds only examples/, as the manual's readers do."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs `cll-jax` in this process, in an empty folder; gives (status, stdout, stderr)."""
    from cll_jax.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def spawn(tmp_path):
    """Starts Python in a new process, in an empty folder; none outlives the test."""
    started = []

    def start(*arguments, env=None, launcher=()):
        started.append(
            subprocess.Popen(
                [*launcher, sys.executable, *map(str, arguments)],
                cwd=tmp_path,
                env=os.environ | {"PYTHONPATH": str(ROOT)} | (env or {}),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def blobs():
    """An easy problem: four well separated classes of eight numbers."""
    rng = np.random.default_rng(0)
    y = np.arange(800) % 4
    x = (3 * np.eye(4, 8)[y] + 0.5 * rng.normal(size=(800, 8))).astype(np.float32)
    return {"x_train": x[:600], "y_train": y[:600], "x_test": x[600:], "y_test": y[600:]}


@pytest.fixture
def picture_encoder(monkeypatch):
    """The default encoder of pictures. Where a mirror of the Hub lacks it, another takes over."""
    from huggingface_hub import snapshot_download

    from cll_jax.inputs.encoders.pretrained import DEFAULTS

    try:
        snapshot_download(DEFAULTS["image"], allow_patterns="config.json")
    except OSError as error:
        response = getattr(error.__cause__ or error, "response", None)
        if getattr(response, "status_code", None) not in (403, 404):
            raise
        monkeypatch.setitem(DEFAULTS, "image", "microsoft/resnet-50")
    return DEFAULTS["image"]
