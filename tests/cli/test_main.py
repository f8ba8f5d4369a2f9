"""What every command does about help, signals, a full disk and a cache that it cannot write."""

import os
import signal
from pathlib import Path

import pytest

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
# It runs the function `command`, which a test defines first, as a process's command.
GUARDED = "\nimport sys; from cll_jax.cli.main import guarded; sys.exit(guarded(command, None))"


def finish(process):
    output, errors = process.communicate(timeout=120)
    return process.returncode, output, errors


@pytest.mark.parametrize(
    ("module", "arguments"),
    [("cll_jax", ["fit", PENGUINS, "--not_column=not"]), ("experiments.run", ["--epochs=1"])],
)
def test_ctrl_c_during_an_import_is_not_lost(spawn, tmp_path, module, arguments):
    # The hook stands for any code that discards a KeyboardInterrupt, as JAX's gc callback does.
    script = f"""
import contextlib, runpy, signal, sys
def interrupt(event, details):
    if event == "import" and details[0] == "jax":
        with contextlib.suppress(BaseException):
            signal.raise_signal(signal.SIGINT)
sys.addaudithook(interrupt)
runpy.run_module({module!r}, run_name="__main__")
"""
    assert finish(spawn("-c", script, *arguments)) == (130, "", "Interrupted.\n")
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_keeps_the_old_file_and_removes_the_partial_one(spawn, tmp_path, name):
    script = """
import hashlib, signal
from pathlib import Path
from cll_jax._base.files import atomic_path, scratch_folder
signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
def command(arguments):
    with atomic_path("out.csv") as partial, scratch_folder(Path.cwd()) as scratch:
        partial.write_text("new")
        (scratch / "download").write_text("half")
        print("writing", flush=True)
        hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # minutes in C, as a compilation is
"""
    (tmp_path / "out.csv").write_text("old")
    process = spawn("-c", script + GUARDED)
    assert process.stdout.readline() == "writing\n"
    assert len(os.listdir(tmp_path)) == 3
    process.send_signal(signal.Signals[name])
    assert finish(process) == (128 + signal.Signals[name], "", "Interrupted.\n")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"out.csv": "old"}


def test_an_ignored_signal_stays_ignored(spawn):
    script = """
import signal
signal.signal(signal.SIGHUP, signal.SIG_IGN)
def command(arguments):
    signal.raise_signal(signal.SIGHUP)
    print("alive")
"""
    assert finish(spawn("-c", script + GUARDED)) == (0, "alive\n", "")


def test_a_command_that_is_called_as_a_function_leaves_the_signals_alone(cli):
    assert cli("--version")[0] == 0
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("characters", [10, 100_000])
def test_output_to_a_full_disk_gets_one_message(spawn, characters):
    script = f"""
import os
os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
def command(arguments):
    print("x" * {characters})
"""
    status, _, errors = finish(spawn("-c", script + GUARDED))
    assert (status, errors) == (2, "error: No space left on device.\n")


def test_a_compilation_cache_that_cannot_be_written_gives_one_warning(spawn, tmp_path):
    # Permissions do not hold for root, so a folder stands in the way of the cache's lock.
    (tmp_path / "compiled" / ".lockfile").mkdir(parents=True)
    script = """
import os
del os.environ["JAX_COMPILATION_CACHE_DIR"]
import jax
from cll_jax.cli.shared import runtime
def command(arguments):
    runtime.start_jax()
    print(jax.numpy.arange(4).sum())
"""
    process = spawn("-c", script + GUARDED, env={"CLL_JAX_CACHE": str(tmp_path)})
    status, output, errors = finish(process)
    assert (status, output, errors.count("\n")) == (0, "6\n", 1)
    assert errors.startswith("warning: ") and ".lockfile" in errors


def test_help_and_a_mistyped_flag_load_no_heavy_library(spawn):
    script = """
import sys
from cll_jax.cli.main import COMMANDS, main
for command in COMMANDS:
    assert (main([command, "--help"]), main([command, "--mistyped"])) == (0, 2)
assert main(["--help"]) == 0
print(sorted({"jax", "matplotlib", "pandas", "scipy", "sklearn"} & set(sys.modules)))
"""
    status, output, errors = finish(spawn("-c", script))
    assert (status, output.splitlines()[-1]) == (0, "[]"), errors


def test_predict_loads_nothing_that_only_training_needs(spawn):
    script = "import sys, cll_jax.cli.predict; print({'optax', 'sklearn'} & set(sys.modules))"
    assert finish(spawn("-c", script))[:2] == (0, "set()\n")
