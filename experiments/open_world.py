"""A job whose list of classes is incomplete, answered by a simulated person who is never wrong."""

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import cll_jax
from cll_jax.cli.main import guarded
from cll_jax.sweeps.records import Record
from experiments.data import TEXT_ENCODER, Data, not_labels
from experiments.tables import markdown, spread
from experiments.trials import Part, Results, Trial, part_flags, run_parts

_TEXTS = ("banking77", "hwu64")
_OTHER, _LISTED, _ROUND = "other", 20, 25
_ANSWERS, _ANSWERS_TO_OFFER, _AUDITS = 500, 300, 200
_READING: dict[str, Any] = {"text_column": "text", "encoder": TEXT_ENCODER}


class Job(NamedTuple):
    """Texts with their original `label`, and the `truth` that a person with the list would give.

    The test rows' `weight` gives their classes the shares that they have in the pool.
    """

    pool: pd.DataFrame
    test: pd.DataFrame
    classes: list[str]
    left_out: str


def make_job(data: Data, name: str, left_out_share: float = 0.0) -> Job:
    """Twenty classes keep from all to a fifth of their rows, and a sixth of the pool are strays."""
    split = data.published(f"text/{name}")
    train, test = split.x_train.assign(label=split.y_train), split.x_test.assign(label=split.y_test)
    *listed, left_out = np.random.default_rng(data.seed).permutation(split.classes)[: _LISTED + 1]
    parts = [
        train[train.label == label].sample(frac=share, random_state=data.seed)
        for label, share in zip(listed, np.geomspace(1, 0.2, _LISTED), strict=True)
    ]
    size = sum(map(len, parts))
    strays = train[~train.label.isin([*listed, left_out])].sample(size // 5, random_state=data.seed)
    wanted = round(1.2 * size * left_out_share / (1 - left_out_share))
    pool = pd.concat([*parts, strays, train[train.label == left_out][:wanted]])
    pool = pool.sample(frac=1, random_state=data.seed).reset_index(drop=True)
    pool, test = (
        rows.assign(truth=rows.label.where(rows.label.isin(listed), _OTHER))
        for rows in (pool, test[test.label != left_out])
    )
    weights = pool.truth.value_counts() / test.truth.value_counts()
    return Job(pool, test.assign(weight=test.truth.map(weights)), sorted(listed), left_out)


def _answering(job: Job, answers: int, seed: int) -> Iterator[cll_jax.Questioner]:
    """Gives the questioner after each round."""
    asker = cll_jax.Questioner(job.pool[["text"]], job.classes, random_state=seed, **_READING)
    for _ in range(answers // _ROUND):
        truth = job.pool.truth[(sheet := asker.ask(_ROUND)).index]
        said = np.select([sheet["class"] == truth, truth == _OTHER], ["yes", _OTHER], "no")
        asker.tell(sheet.assign(answer=said))
        yield asker


def strays(data: Data, name: str) -> Record:
    job = make_job(data, name)
    *_, asker = _answering(job, _ANSWERS, data.seed)
    figures: Record = {"rows": len(job.pool)}
    true = cll_jax.read_labels(job.pool[["text"]], known=job.pool.truth)
    for kind, labels in {"answers": asker.labels, "true": true}.items():
        model = cll_jax.ComplementaryClassifier(**_READING).fit(job.pool[["text"]], labels)
        is_right = model.predict(job.test[["text"]]) == job.test.truth
        figures[kind] = float(np.average(is_right, weights=job.test.weight))
        figures[f"{kind}_strays"] = float(is_right[job.test.truth == _OTHER].mean())
    return figures


def offer(data: Data, name: str) -> Record:
    """An offer counts if most of its rows are of the class that was left out."""
    job = make_job(data, name, left_out_share=0.05)
    share = float(np.mean(job.pool.label == job.left_out))
    for done, asker in enumerate(_answering(job, _ANSWERS_TO_OFFER, data.seed), 1):
        shown = job.pool.label[asker.unnamed_group()]
        if 2 * np.sum(shown == job.left_out) > len(shown):
            return {"share": share, "answers": done * _ROUND}
    return {"share": share, "answers": None}


def focus(data: Data, name: str) -> Record:
    """Audits the most often predicted class of a weak model, on rows that it has not seen."""
    split = data.at_random(*data.table(name))
    taught = split.training_on(slice(500))
    model = cll_jax.ComplementaryClassifier().fit(taught.x_train, not_labels(taught, 0, data.seed))
    x, truth = split.x_test.reset_index(drop=True), split.y_test
    chosen = int(np.bincount(predictions := model.predict(x)).argmax())
    asker = cll_jax.Questioner(x, classifier=model, random_state=data.seed)
    sheet = asker.ask(_AUDITS, "audit", focus=chosen)
    asker.tell(sheet.assign(answer=np.where(sheet["class"] == truth[sheet.index], "yes", "no")))
    found = asker.progress.precision[chosen]._asdict()
    return found | {"precision": float(np.mean(truth[predictions == chosen] == chosen))}


def tables(results: Results) -> Iterator[str]:
    if (runs := results.get("strays")) is not None:
        columns = {
            "500 answers": "answers",
            "all true labels": "true",
            "strays found, by the answers": "answers_strays",
            "by the true labels": "true_strays",
        }
        rows = (
            [str(name), *(spread(some[column]) for column in columns.values())]
            for name, some in runs.groupby("data")
        )
        yield markdown(["data", *columns], rows)
    if (runs := results.get("offer")) is not None:
        rows = (
            [str(name), ", ".join("never" if pd.isna(n) else f"{n:.0f}" for n in some.answers)]
            for name, some in runs.groupby("data")
        )
        yield markdown(["data", "answers until the offer, by seed"], rows)
    if (runs := results.get("focus")) is not None:
        runs["reach"] = (runs.high - runs.low) / 2
        runs["holds"] = runs.precision.between(runs.low, runs.high)
        rows = (
            [
                str(name),
                spread(some.precision),
                spread(some.reach),
                f"{some.holds.sum()} of {len(some)}",
            ]
            for name, some in runs.groupby("data")
        )
        yield markdown(["data", "true precision", "half the interval", "intervals that hold"], rows)


def _part(measure: Callable[[Data, str], Record], names: Sequence[str]) -> Part:
    def trials(data: Data) -> list[Trial]:
        return [Trial({"data": name}, functools.partial(measure, data, name)) for name in names]

    return Part(trials, seeds=5)


PARTS = {
    "strays": _part(strays, _TEXTS),
    "offer": _part(offer, _TEXTS),
    "focus": _part(focus, ("covertype_15k", "dry_bean", "satimage")),
}


def main(arguments: Sequence[str]) -> None:
    values = part_flags("open_world", __doc__, PARTS, "parts").parse(arguments)
    print(*tables(run_parts(PARTS, values, "parts")), sep="\n\n")


if __name__ == "__main__":
    sys.exit(guarded(main, None))
