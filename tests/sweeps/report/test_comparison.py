import csv
import dataclasses
import io

import pytest

from cll_jax import InputError
from cll_jax.sweeps.report.comparison import compare, not_worse, to_csv, to_latex, to_markdown
from cll_jax.sweeps.report.grouping import choose_rates
from cll_jax.sweeps.report.plots import accuracy_plot
from cll_jax.sweeps.report.published import published_cells
from cll_jax.sweeps.report.sweep_report import SweepReport
from cll_jax.sweeps.settings import Settings


def record(accuracy, **changes):
    settings = Settings(dataset="fashion_mnist", loss="mae", assume="uniform", protocol="ishiguro")
    figures = {"diverged": accuracy is None, "test_accuracy": accuracy, "validation_loss": 1.0}
    history = {"epoch": [1, 2], "test_accuracy": [0.1, accuracy]}
    return (
        dataclasses.asdict(settings)
        | {"learning_rate": 1e-4, "epochs": 2, "history": history}
        | figures
        | changes
    )


def test_the_rate_is_chosen_for_each_trial_by_validation_alone():
    runs = [
        record(0.9, seed=0, learning_rate=1e-3, validation_loss=1.4),
        record(0.5, seed=0, learning_rate=1e-4, validation_loss=1.3),
        record(None, seed=0, learning_rate=1e-2, validation_loss=None),
        record(0.6, seed=1, learning_rate=1e-3, validation_loss=1.1),
        record(0.8, seed=1, learning_rate=1e-4, validation_loss=1.2),
    ]
    assert [run["test_accuracy"] for run in choose_rates(runs)] == [0.5, 0.6]
    for run, hit_rate in zip(runs, [0.01, 0.02, None, 0.04, 0.03], strict=True):
        run |= {"protocol": "exclusion", "validation_hit_rate": hit_rate}
    assert [run["test_accuracy"] for run in choose_rates(runs)] == [0.9, 0.8]


def test_the_best_epoch_and_its_rate_are_chosen_by_validation_alone():
    def run(rate, losses, accuracies):
        history = {"epoch": [1, 2, 3], "validation_loss": losses, "test_accuracy": accuracies}
        settings = {"optimizer": "adam", "learning_rate": rate, "epochs": 3}
        return record(accuracies[-1], **settings, history=history, validation_loss=losses[-1])

    runs = [
        run(1e-3, [1.5, 1.1, 1.4], [0.9, 0.7, 0.5]),
        run(1e-4, [1.6, 1.3, 1.2], [0.2, 0.95, 0.6]),
        record(None, optimizer="adam", learning_rate=1e-2, epochs=3, validation_loss=None),
    ]
    for best_epoch, expected in ((False, "60.00"), (True, "70.00")):
        report = SweepReport(runs, best_epoch=best_epoch)
        assert expected in to_markdown(report.comparison, "")
        assert ("epoch that was best" in report.caption("Bold")) == best_epoch
    with pytest.raises(InputError, match="without each epoch's validation_brier"):
        SweepReport(runs, choose_by="brier", best_epoch=True)
    with pytest.raises(InputError, match="held out no rows, so no epoch"):
        SweepReport([run(1e-3, [None], [0.5])], best_epoch=True)


def test_another_figure_can_choose_the_rate_if_every_run_has_it():
    runs = [
        record(0.5, learning_rate=1e-3, validation_loss=1.3, validation_brier=0.9),
        record(0.6, learning_rate=1e-4, validation_loss=1.4, validation_brier=0.8),
    ]
    runs = [run | {"optimizer": "adam"} for run in runs]
    assert [run["test_accuracy"] for run in choose_rates(runs, "brier")] == [0.6]
    assert "labels, by validation_brier." in SweepReport(runs, choose_by="brier").caption("Bold")
    with pytest.raises(InputError, match="stored without validation_brier"):
        choose_rates([runs[0], runs[1] | {"validation_brier": None}], "brier")


@pytest.mark.parametrize(
    ("gaps", "expected"),
    [
        # With 3 degrees of freedom the two-sided 5% point is 3.182; these t are 3.118 and 3.291.
        ([0.8, 0.8, 2.8, 2.8], True),
        ([0.9, 0.9, 2.9, 2.9], False),
        ([0, 0, 0, 0], True),
        ([1, 1, 1, 1], False),
        ([1], False),
    ],
)
def test_the_t_test_is_paired(gaps, expected):
    best = dict(enumerate([10, 50, 90, 30][: len(gaps)]))
    assert not_worse({seed: best[seed] - gap for seed, gap in enumerate(gaps)}, best) == expected


def test_tables_show_ours_beside_the_published_figure():
    runs = [record(0.80 + 0.02 * seed, seed=seed) for seed in range(3)]
    runs += [record(None if seed else 0.5, seed=seed, loss="=a|b_c") for seed in range(3)]
    table = compare(runs, "test_accuracy", None)
    assert "| mae | **82.00 ± 2.00** (81.66 ± 1.13) |" in to_markdown(table, "")
    assert r"| =a\|b_c | 50.00 (2 diverged) |" in to_markdown(table, "")
    assert r"\textbf{82.00 $\pm$ 2.00} (81.66 $\pm$ 1.13) \\" in to_latex(table, "")
    assert r"=a|b\_c" in to_latex(table, "")
    ours, other = csv.DictReader(io.StringIO(to_csv(table)))
    assert (ours["accuracy_percent"], ours["published_percent"]) == ("82.00", "81.66")
    assert (other["loss"], other["diverged"]) == ("'=a|b_c", "2")


@pytest.mark.parametrize(
    "change",
    [
        {"labels_per_example": 3},
        {"assume": "true"},
        {"protocol": None},
        {"beta": 5},
        {"gamma": 0},
        {"loss": "gce", "gce_q": 0.1},
        {"loss": "sl", "sl_alpha": 0.1},
        {"model": "linear"},
        {"noise": "asymmetric", "noise_rate": 0.4, "noise_pairs": [[0, 1]]},
    ],
    ids=str,
)
def test_a_run_unlike_the_papers_gets_no_published_figure(change):
    assert compare([record(0.8, **change)], "test_accuracy", None).cells[0].published is None


def test_the_papers_own_settings_get_its_figure():
    assert len(published_cells()) == 333
    run = record(0.8, loss="sl", sl_alpha=0.01, model="mlp")
    assert compare([run], "test_accuracy", None).cells[0].published.settings["loss"] == "sl"


def test_a_pretrained_encoder_is_marked_and_competes_with_nothing_from_scratch():
    embedded = [record(0.95, encoder="org/net"), record(0.9, encoder="org/net", loss="cce")]
    scratch = [record(0.8), record(0.7, loss="cce")]
    for run in scratch:
        del run["encoder"]  # as in the results of release 0.1.0
    runs = scratch + embedded
    report = SweepReport(runs)
    table, caption = report.comparison, report.caption(marker="Bold")
    assert [(cell.row[1], cell.bold, bool(cell.published)) for cell in table.cells] == [
        ("–", True, True),
        ("–", False, True),
        ("pretrained org/net", True, False),
        ("pretrained org/net", False, False),
    ]
    assert "not like for like" in caption
    lines = accuracy_plot(runs[2:]).axes[0].lines
    assert [line.get_label() for line in lines] == [
        f"{n}, pretrained org/net" for n in ("MAE", "CCE")
    ]


def test_a_line_is_the_mean_and_its_band_the_deviation():
    runs = [
        record(0.8 - rate + 0.1 * seed, seed=seed, noise_rate=rate)
        for seed in range(3)
        for rate in (0.2, 0.0)
    ]
    (axis,) = accuracy_plot(runs, "noise_rate").axes
    assert axis.lines[0].get_xydata().ravel() == pytest.approx([0, 90, 0.2, 70])
    band = axis.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((60, 100))
