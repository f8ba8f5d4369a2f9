import numpy as np
import pytest

from cll_jax._base.limits import LIMITS
from cll_jax.cli.main import guarded
from experiments import memory
from experiments.trials import read_records


@pytest.mark.parametrize(
    ("peaks", "shown"),
    [
        ({0.1: 1.0, 1.0: 7.26}, "7.3"),
        ({0.01: 5.0, 0.1: 1.0, 0.2: 2.0}, "10, extrapolated"),
        ({0.1: 3.0, 0.2: 2.0}, "2, extrapolated"),
        ({0.1: 3.0}, "–"),
    ],
)
def test_the_peak_at_the_limit_is_measured_or_said_to_be_extrapolated(peaks, shown):
    assert memory.peak_at_the_limit(peaks) == shown


def test_every_corner_is_within_the_limits():
    for corner in memory.CORNERS.values():
        assert corner.rows <= LIMITS["rows"]
        assert corner.classes <= LIMITS["classes"]
        assert corner.rows * corner.classes <= LIMITS["rows × classes"]


def test_a_made_up_label_is_not_the_class_that_the_cells_show():
    corner = memory.Corner(rows=600, columns=4, classes=3)
    table = memory.made_up_table(corner, corner.rows, np.random.default_rng(0)).to_pandas()
    shown = table[["x0", "x1", "x2"]].to_numpy().argmax(1)
    assert np.mean(table["not"] == [f"c{number}" for number in shown]) < 0.05


def test_a_measured_share_is_stored_and_shown(tmp_path, capsys):
    out = tmp_path / "memory.json"
    assert guarded(memory.main, ["--corners=wide", "--share=0.0002", f"--out={out}"]) == 0
    (run,) = read_records(out)
    assert (run["corner"], run["share"]) == ("wide", 0.0002)
    assert 0.1 < run["peak_gb"] < 4
    assert f"{run['peak_gb']:.1f} at " in capsys.readouterr().out
