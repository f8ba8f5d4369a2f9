"""The stored runs as the manual's tables, and as a plot beside the papers' figures."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from cll_jax.sweeps.report.published import published_cells
from experiments.auto import ablation
from experiments.auto.accuracy import BASELINES, NOISE, RATES
from experiments.tables import crossed, markdown, percent, spread
from experiments.trials import Results

PAPER_SETS = {"mnist": "MNIST", "fashion_mnist": "Fashion-MNIST", "cifar10": "CIFAR-10"}
SCRATCH = PAPER_SETS | {"pendigits": "pendigits"}


def tables(results: Results) -> Iterator[str]:
    """In Markdown, for the parts that have been measured."""
    if any(name in results for name in SCRATCH):
        yield markdown(["data", *NOISE, "human"], _scratch_rows(results))
    if all(name in results for name in ("ablation", "mnist", "fashion_mnist")):
        header = ["data", "pixels", "features", "pixels, pooled", "features, pooled"]
        yield markdown(header, _ablation_rows(results))
    if "eleven" in results:
        header = [f"{labels}{part}" for labels in RATES for part in ("", ", confidence")]
        yield markdown(["table", "commonest class", *header], _eleven_rows(results["eleven"]))
    if "spoiled" in results:
        by_change = results["spoiled"].groupby("data", sort=False).accuracy
        yield markdown(["pendigits", "auto"], ([how, spread(runs)] for how, runs in by_change))
    if "parts" in results:
        yield ablation.table(results["parts"])
    if "tables" in results and "baselines" in results:
        header = ["table", "labels", *BASELINES, "auto", "its confidence"]
        yield markdown(header, _table_rows(pd.concat([results["tables"], results["baselines"]])))
    if "pretrained" in results:
        yield crossed(results["pretrained"], "labels", "data")
    if "text" in results:
        yield crossed(results["text"], "data", "method")
    if "deep" in results:
        header = ["data", "labels", "accuracy", "core-minutes", "cores", "model"]
        yield markdown(header, _deep_rows(results["deep"]))
    if "cost" in results:
        jobs = results["cost"].itertuples()
        rows = ([j.job, f"{j.seconds:.0f}", f"{j.peak_gb:.1f}", f"{j.accuracy:.1%}"] for j in jobs)
        yield markdown(["job", "processor seconds", "peak GB", "accuracy"], rows)


def plot(results: Results) -> Figure:
    """`auto` against symmetric noise, over the losses of Ishiguro's Table 2."""
    figure = Figure((10.2, 3.5), layout="constrained")
    published = _published()
    published = published[(published.noise == "symmetric") & (published.transition == "uniform")]
    rates = {name: noise["noise_rate"] for name, noise in NOISE.items() if "noise" not in noise}
    for axes, name in zip(figure.subplots(1, 3), PAPER_SETS, strict=True):
        ours = 100 * results[name].groupby("labels").accuracy.mean()[list(rates)]
        axes.plot(list(rates.values()), ours, "o-", color="#D55E00", lw=2.2, label="auto")
        in_set = published[published.dataset == name]
        best = in_set.groupby("noise_rate")["mean"].max()[list(rates.values())]
        axes.plot(best, "s-", color="black", markersize=4, label="the papers' best")
        for loss, colour in {"mae": "#0072B2", "gce": "#009E73", "cce": "#CC79A7"}.items():
            cells = in_set.query(f"loss == '{loss}' and table == '2' and paper == 'ishiguro'")
            label = f"Ishiguro et al., {loss.upper()}"
            axes.plot(cells.noise_rate, cells["mean"], ".--", color=colour, lw=1, label=label)
        axes.set(title=PAPER_SETS[name], xlabel="noise rate η", xticks=list(rates.values()))
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("test accuracy (%)")
    lines, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(lines, labels, loc="outside lower center", ncols=5, frameon=False)
    return figure


def best_published(dataset: str, labels: str) -> float:
    """The highest cell of either paper for uniform labels under this noise, in percent."""
    wanted = {"dataset": dataset, "transition": "uniform", "noise": "symmetric"} | NOISE[labels]
    cells = _published()
    return float(cells[(cells[list(wanted)] == pd.Series(wanted)).all(axis=1)]["mean"].max())


def _published() -> pd.DataFrame:
    cells = [vars(cell) | cell.settings for cell in published_cells()]
    return pd.DataFrame([cell for cell in cells if cell["method"] != "supervised"])


def _scratch_rows(results: Results) -> Iterator[list[str]]:
    for name in (name for name in SCRATCH if name in results):
        by_labels = results[name].groupby("labels", sort=False).accuracy
        yield [SCRATCH[name], *(spread(values) for _, values in by_labels)]
        if name in PAPER_SETS:
            yield ["the papers' best", *(f"{best_published(name, n):.2f}" for n in NOISE), "–"]


def _ablation_rows(results: Results) -> Iterator[list[str]]:
    runs = results["ablation"]
    for name in ("mnist", "fashion_mnist"):
        pooled = runs[runs.data == f"{name}, pixels"], results[name].query("labels == 'sym 0.6'")
        features = _best_stop(runs[runs.data == f"{name}, features"]).max()
        ours = [f"{mean:.1f}" for mean in (features, *(100 * r.accuracy.mean() for r in pooled))]
        yield [SCRATCH[name], f"{best_published(name, 'sym 0.6'):.2f}", *ours]


def _table_rows(runs: pd.DataFrame) -> Iterator[list[str]]:
    for (name, labels), group in runs.groupby(["data", "labels"], sort=False):
        figures = [*_best_stop(group)[[*BASELINES, "auto"]], 100 * group.confidence.mean()]
        yield [str(name), str(labels), *(f"{figure:.1f}" for figure in figures)]


def _eleven_rows(runs: pd.DataFrame) -> Iterator[list[str]]:
    for name, group in (*runs.groupby("data", sort=False), ("mean", runs)):
        figures = group.groupby("labels")[["accuracy", "confidence"]].mean().to_numpy().ravel()
        yield [str(name), *map(percent, (group.commonest.mean(), *figures))]


def _deep_rows(runs: pd.DataFrame) -> Iterator[list[str]]:
    for run in runs.to_dict("records"):
        cost = f"{run['cpu_seconds'] / 60:.0f}", str(run["cores"])
        yield [run["data"], run["labels"], percent(run["accuracy"]), *cost, run["chosen"]]


def _best_stop(runs: pd.DataFrame) -> pd.Series:
    """Each method's mean at the last or the best validation epoch, whichever flatters it."""
    return 100 * runs.groupby("method")[["accuracy", "stopped_early"]].mean().max(axis=1)
