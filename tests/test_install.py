"""The package as users get it, in a new environment outside the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
pytestmark = pytest.mark.extras


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_wheel_and_a_git_url_both_give_a_working_command(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    packed = zipfile.ZipFile(wheel).namelist()
    # The stub, the report's template and the papers' figures are as necessary as the code.
    assert set(run("git", "ls-files", "cll_jax", cwd=ROOT).splitlines()) <= set(packed)
    tops = {name.split("/")[0] for name in packed}
    assert {top for top in tops if not top.endswith(".dist-info")} == {"cll_jax"}
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    pip, command = tmp_path / "env/bin/pip", tmp_path / "env/bin/cll-jax"
    for index, source in enumerate((wheel, f"git+{ROOT.as_uri()}")):
        run(pip, "install", "--constraint", ROOT / "constraints.txt", source, cwd=tmp_path)
        arguments = ["--dataset=digits", "--epochs=5", f"--out=out{index}"]
        assert "backward_ga" in run(command, "run", *arguments, cwd=tmp_path)
        assert "table.md" in run(command, "report", f"out{index}", cwd=tmp_path)
        run(pip, "uninstall", "--yes", "cll-jax", cwd=tmp_path)
