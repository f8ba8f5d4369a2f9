"""Accuracy plots: a line is the mean over seeds, and its band one standard deviation."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cll_jax._base.errors import InputError, unknown_name
from cll_jax._base.files import atomic_path
from cll_jax.sweeps.records import Record
from cll_jax.sweeps.report.grouping import (
    describe,
    encoder_setting,
    group_by,
    has_epochs,
    varies,
    varying_settings,
)

# These are Okabe and Ito's colours, which stay distinct for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Their numbers share no factor with the colours', so neighbouring lines differ in all three.
_DASHES, _MARKERS = ("-", "--", "-.", ":"), "os^Dv"
_MARKS_OF_A_LINE = 6
_AXIS_LABELS = {"epoch": "Epoch", "noise_rate": "Noise rate η"}
_PANEL_SETTINGS = ("dataset", "transition", "noise", "noise_rate")
_MAX_PANELS = 24
# The columns that fill the grid for so many panels. Any other number gets four.
_COLUMNS = {1: 1, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 9: 3}

# The accuracies of a line's runs at each position on the horizontal axis.
_Points = dict[float, list[float]]


class _Figure(Figure):
    """Shows itself in a notebook without pyplot's global state."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()


def accuracy_plot(
    records: Sequence[Record],
    x: str = "epoch",
    figure_name: str = "test_accuracy",
    ignore: Sequence[str] = (),
) -> Figure:
    """Test accuracy against "epoch" or "noise_rate", with a panel for each kind of labels.

    Runs that differ only in their seed, or in the settings to `ignore`, share a line.
    """
    if x not in _AXIS_LABELS:
        raise unknown_name("axis", x, _AXIS_LABELS)
    # A user's noise may have no rate, and so no place on that axis.
    if x == "noise_rate" and not (records := [run for run in records if run[x] is not None]):
        raise InputError("These runs have no noise rate to plot against.")
    panel_names = _panel_settings(records, x)
    line_names = _line_settings(records, [*panel_names, x], ignore)
    title_names = [name for name in _PANEL_SETTINGS if name not in (x, *line_names)]
    if "transition" not in panel_names:
        title_names = [name for name in title_names if name != "transition"]
    labels = list(dict.fromkeys(describe(record, line_names) for record in records))
    panels = group_by(records, panel_names)
    figure, axes = _grid(len(panels), labels)
    for axis, panel in zip(axes, panels, strict=True):
        last_epoch = max(run["epochs"] or 0 for run in panel)
        for runs in group_by(panel, line_names):
            label = describe(runs[0], line_names)
            points = _by_epoch(runs, last_epoch) if x == "epoch" else _by_noise(runs, figure_name)
            _draw(axis, points, label, labels.index(label), len(labels), x == "epoch")
        axis.set_title(describe(panel[0], title_names), fontsize=9.5, parse_math=False)
        axis.set_xlabel(_AXIS_LABELS[x])
        if x == "epoch":
            ticks = MaxNLocator(6, steps=[1, 2, 5], integer=True, min_n_ticks=1)
            axis.xaxis.set_major_locator(ticks)
            axis.xaxis.set_visible(last_epoch > 0)
        elif axis is not axes[0]:
            axis.sharex(axes[0])
            axis.autoscale()
    _legend(figure, axes, labels)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    """Writes a PNG for looking at and a PDF for a paper."""
    for suffix in (".png", ".pdf"):
        with atomic_path(path.with_suffix(suffix)) as temporary:
            figure.savefig(temporary, dpi=160)


def _panel_settings(records: Sequence[Record], x: str) -> list[str]:
    """The settings that give each panel. With too many panels, the last gives lines instead."""
    names = [name for name in _PANEL_SETTINGS if name != x and varies(records, name)]
    return names if len(group_by(records, names)) <= _MAX_PANELS else names[:-1]


def _line_settings(records: Sequence[Record], given: list[str], ignore: Sequence[str]) -> list[str]:
    """The settings that name each line. A method is always named with its loss."""
    names = varying_settings(records, ["seed", *ignore], given) or ["method"]
    if "method" in names and "loss" not in names:
        names.insert(names.index("method") + 1, "loss")
    return list(dict.fromkeys([*names, *encoder_setting(records)]))


def _grid(panels: int, labels: list[str]) -> tuple[Figure, list[Axes]]:
    """An empty figure with room for the panels and their legend. Its sizes are in inches."""
    columns = _COLUMNS.get(panels, 4)
    rows = math.ceil(panels / columns)
    width = max(5.4, 3.6 * columns)
    legend_rows = math.ceil(len(labels) / _legend_columns(width, labels))
    figure = _Figure((width, 3 * rows + 0.3 + 0.22 * legend_rows), layout="constrained")
    axes: list[Axes] = []
    for index in range(panels):
        axis = figure.add_subplot(rows, columns, index + 1, sharey=axes[0] if axes else None)
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(color="0.9", linewidth=0.6)
        axis.set_axisbelow(True)
        if index % columns == 0:
            axis.set_ylabel("Test accuracy (%)")
        axes.append(axis)
    return figure, axes


def _legend_columns(width: float, labels: list[str]) -> int:
    entry_inches = 0.7 + 0.075 * max(map(len, labels))
    return max(1, min(len(labels), int(width / entry_inches)))


def _legend(figure: Figure, axes: list[Axes], labels: list[str]) -> None:
    lines = {line.get_label(): line for axis in axes for line in axis.lines}
    legend = figure.legend(
        [lines[label] for label in labels],
        labels,
        loc="outside lower center",
        ncols=_legend_columns(figure.get_figwidth(), labels),
        frameon=False,
        fontsize=9,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _by_epoch(runs: list[Record], last_epoch: int) -> _Points:
    if not has_epochs(runs[0]):
        # Its one accuracy is drawn as a level line.
        return {epoch: [run["test_accuracy"] for run in runs] for epoch in (0, last_epoch or 1)}
    points: _Points = {}
    for run in runs:
        epochs, accuracies = run["history"]["epoch"], run["history"]["test_accuracy"]
        for epoch, accuracy in zip(epochs, accuracies, strict=True):
            # The last tenth is scored at every epoch, which would look noisier than the rest. So
            # the line keeps the spacing that it starts with.
            if epoch % epochs[0] == 0 or epoch == epochs[-1]:
                points.setdefault(epoch, []).append(accuracy)
    return points


def _by_noise(runs: list[Record], figure_name: str) -> _Points:
    points: _Points = {}
    for run in runs:
        if not run["diverged"]:
            points.setdefault(run["noise_rate"], []).append(run[figure_name])
    return points


def _draw(axis: Axes, points: _Points, label: str, number: int, lines: int, is_curve: bool) -> None:
    """Lines that coincide stay visible: later ones are thinner, and their marks are hollow."""
    x, colour, later = sorted(points), _COLOURS[number % len(_COLOURS)], number / lines
    # On a curve the lines take turns to be marked.
    spacing = max(1, len(x) // _MARKS_OF_A_LINE) if is_curve else 1
    percents = [100 * np.array(points[position]) for position in x]
    mean = np.array([values.mean() for values in percents])
    spread = np.array([values.std(ddof=1) if len(values) > 1 else 0 for values in percents])
    axis.plot(
        x,
        mean,
        linestyle=_DASHES[number % len(_DASHES)],
        color=colour,
        linewidth=2 - later,
        label=label,
        marker=_MARKERS[number % len(_MARKERS)],
        markevery=(int(later * spacing), spacing),
        markersize=8 - 5 * later,
        markerfacecolor="none",
    )
    axis.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.18, linewidth=0)
