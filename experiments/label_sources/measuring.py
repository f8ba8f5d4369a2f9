"""Fitting the public estimator to a case, and keeping each run as soon as it is done."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import cll_jax
from cll_jax import auto
from cll_jax.sweeps.environment import describe_environment
from cll_jax.sweeps.records import Record, write_runs
from experiments.label_sources.cases import CASES, SPAMMER, Trial
from experiments.label_sources.data import Data
from experiments.shared import TEXT_ENCODER, read_records, rounded


def measure(name: str, runs: Sequence[Data], folder: Path, overwrite: bool) -> Iterator[Record]:
    """Adds the runs that the case's file lacks, and yields each. An older learner's are dropped."""
    path = folder / f"{name}.json"
    stored = read_records(path) if path.exists() and not overwrite else []
    records = {(r["seed"], r["fold"]): r for r in stored if r["auto_version"] == auto.VERSION}
    for data in runs:
        for fold, trial in enumerate(CASES[name].trials(data)):
            if (data.seed, fold) in records:
                continue
            run = {"seed": data.seed, "fold": fold, "auto_version": auto.VERSION}
            records[data.seed, fold] = rounded(run | judge(trial, data.seed))
            write_runs(path, [records[key] for key in sorted(records)], describe_environment())
            yield records[data.seed, fold]


def judge(trial: Trial, seed: int) -> Record:
    """Fits with the defaults, and sets what the report says beside what the held-out rows show."""
    texts: dict[str, Any] = {"text_column": "text", "encoder": TEXT_ENCODER}
    classifier = cll_jax.ComplementaryClassifier(
        random_state=seed, **(texts if "text" in trial.x else {})
    )
    start = time.process_time()
    report = classifier.fit(trial.x, trial.labels).report_
    seconds = time.process_time() - start
    probabilities = classifier.predict_proba(trial.x_test)
    claim = report.accuracy
    record = {
        "accuracy": np.mean(classifier.classes_[probabilities.argmax(1)] == trial.y_test),
        "confidence": float(probabilities.max(1).mean()),
        "reported": claim and claim.value,
        "reported_low": claim and claim.low,
        "reported_high": claim and claim.high,
        "processor_seconds": round(seconds),
    }
    if SPAMMER in trial.labels.sources:
        named = [source.name for source in report.sources if source.spammer]
        record["names_spammer"] = named == [SPAMMER]
    return record
