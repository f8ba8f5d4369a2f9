"""Accuracy plots: a line is the mean over seeds, and its band one standard deviation."""

import io
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from cll_jax._base.errors import unknown_name
from cll_jax._base.files import atomic_path
from cll_jax.sweeps.records import Record, describe, encoder_setting, group_by, varying_settings

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_STYLES = list(itertools.product(("-", "--", "-.", ":"), _COLOURS))
_PANEL_SETTINGS = ("dataset", "transition", "noise", "noise_rate")
_MAX_PANELS = 24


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
    if x not in ("epoch", "noise_rate"):
        raise unknown_name("axis", x, ("epoch", "noise_rate"))
    panel_names = [n for n in _PANEL_SETTINGS if n != x and len(group_by(records, [n])) > 1]
    if len(group_by(records, panel_names)) > _MAX_PANELS:
        panel_names = panel_names[:-1]
    panels = group_by(records, panel_names)
    given = [*panel_names, x]
    line_names = varying_settings(records, ("seed", *ignore), given) or ["method", "loss"]
    if "method" in line_names and "loss" not in line_names:
        line_names.insert(line_names.index("method") + 1, "loss")
    line_names += [name for name in encoder_setting(records) if name not in line_names]
    labels = list(dict.fromkeys(describe(record, line_names) for record in records))
    styles = dict(zip(labels, itertools.cycle(_STYLES)))
    figure, axes = _grid(len(panels), labels)
    for axis, panel in zip(axes, panels, strict=True):
        last_epoch = max(run["epochs"] or 0 for run in panel)
        for runs in group_by(panel, line_names):
            label = describe(runs[0], line_names)
            points = _by_epoch(runs, last_epoch) if x == "epoch" else _by_noise(runs, figure_name)
            _draw(axis, points, label, styles[label], marked=x != "epoch" or len(points) == 1)
        shown = [
            name
            for name in _PANEL_SETTINGS
            if name not in (x, *line_names) and (name != "transition" or name in panel_names)
        ]
        if x == "epoch":
            axis.xaxis.set_major_locator(
                MaxNLocator(6, steps=[1, 2, 5], integer=True, min_n_ticks=1)
            )
        elif axis is not axes[0]:
            axis.sharex(axes[0])
            axis.autoscale()
        axis.set_title(describe(panel[0], shown), fontsize=9.5, parse_math=False)
        axis.set_xlabel("Epoch" if x == "epoch" else "Noise rate η")
        axis.xaxis.set_visible(x != "epoch" or last_epoch > 0)
    _legend(figure, axes, labels)
    return figure


def save_figure(figure: Figure, path: Path) -> None:
    """Writes a PNG for looking at and a PDF for a paper."""
    for suffix in (".png", ".pdf"):
        with atomic_path(path.with_suffix(suffix)) as temporary:
            figure.savefig(temporary, dpi=160)


def _grid(count: int, labels: list[str]) -> tuple[Figure, list[Axes]]:
    columns = count if count <= 3 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
    rows = math.ceil(count / columns)
    width = max(5.4, 3.6 * columns)
    legend_rows = math.ceil(len(labels) / _legend_columns(width, labels))
    figure = _Figure((width, 3 * rows + 0.3 + 0.22 * legend_rows), layout="constrained")
    axes: list[Axes] = []
    for index in range(count):
        axis = figure.add_subplot(rows, columns, index + 1, sharey=axes[0] if axes else None)
        axis.spines[["top", "right"]].set_visible(False)
        axis.grid(color="0.9", linewidth=0.6)
        axis.set_axisbelow(True)
        if index % columns == 0:
            axis.set_ylabel("Test accuracy (%)")
        axes.append(axis)
    return figure, axes


def _legend_columns(width: float, labels: list[str]) -> int:
    return max(1, min(len(labels), int(width / (0.7 + 0.075 * max(map(len, labels))))))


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


def _by_epoch(runs: list[Record], last_epoch: int) -> dict[float, list[float]]:
    if runs[0]["epochs"] is None:  # method auto has no epochs, so it is a level line
        return {epoch: [run["test_accuracy"] for run in runs] for epoch in (0, last_epoch or 1)}
    points: dict[float, list[float]] = {}
    for run in runs:
        history = run["history"]
        for epoch, accuracy in zip(history["epoch"], history["test_accuracy"], strict=True):
            # The last tenth is always scored in full; drawn so, it would look like late unrest.
            if epoch % history["epoch"][0] == 0 or epoch == history["epoch"][-1]:
                points.setdefault(epoch, []).append(accuracy)
    return points


def _by_noise(runs: list[Record], figure_name: str) -> dict[float, list[float]]:
    points: dict[float, list[float]] = {}
    for run in runs:
        if not run["diverged"]:
            points.setdefault(run["noise_rate"], []).append(run[figure_name])
    return points


def _draw(
    axis: Axes, points: dict[float, list[float]], label: str, style: tuple[str, str], marked: bool
) -> None:
    x = sorted(points)
    mean = np.array([100 * np.mean(points[at]) for at in x])
    spread = np.array([100 * np.std(points[at], ddof=len(points[at]) > 1) for at in x])
    look: dict[str, Any] = {"marker": "o", "markersize": 4} if marked else {}
    axis.plot(x, mean, linestyle=style[0], color=style[1], linewidth=1.4, label=label, **look)
    axis.fill_between(x, mean - spread, mean + spread, color=style[1], alpha=0.18, linewidth=0)
