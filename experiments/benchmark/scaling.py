"""Our side alone: growth with the rows and the runs, and the share of the work that is Python's."""

import time
import timeit

import numpy as np

import cll_jax
from experiments.benchmark import workloads
from experiments.trials import in_new_process, peak_bytes

_SIZES = {"base": (20_000, 2), "rows": (200_000, 2), "runs": (20_000, 20)}
_HOST_RUNS, _HOST_ROWS, _TEST_ROWS, _HOST_EPOCHS = 64, 60_000, 10_000, 8


def scaling() -> dict[str, dict[str, float]]:
    """Call it before this process starts JAX, which would claim most of a GPU's memory."""
    return {name: in_new_process(_measure, *size) for name, size in _SIZES.items()}


def host_time() -> dict[str, float]:
    """The calling thread's milliseconds for a run's epoch, and those of one shuffle of its rows.

    The model is tiny, so that the runs form one stack, as the papers' MLPs do on a GPU.
    """
    cll_jax.use_all_cores()
    generator = np.random.default_rng(0)
    x, y = generator.random((_HOST_ROWS, 10), np.float32), np.arange(_HOST_ROWS) % 10
    ends: dict[int, float] = {}
    cll_jax.sweep(
        dataset={"x_train": x, "y_train": y, "x_test": x[:_TEST_ROWS], "y_test": y[:_TEST_ROWS]},
        model="linear",
        seed=range(_HOST_RUNS),
        epochs=_HOST_EPOCHS,
        on_epoch=lambda _, figures: ends.update({figures["epoch"]: time.thread_time()}),
    )
    epoch = float(np.median(np.diff(list(ends.values())))) / _HOST_RUNS
    rows = np.arange(workloads.TRAINING_ROWS["mlp"])
    shuffle = min(timeit.repeat(lambda: generator.permutation(rows), number=1, repeat=20))
    return {"runs": _HOST_RUNS, "ms_per_epoch_of_a_run": 1e3 * epoch, "shuffle_ms": 1e3 * shuffle}


def _measure(rows: int, runs: int) -> dict[str, float]:
    cll_jax.use_all_cores()
    trainers = workloads.trainers("mlp", workloads.images("mlp", rows), runs)
    for trainer in trainers:
        trainer.train_epoch(0, steps=1)
    times = []
    for epoch in range(3):
        started = time.perf_counter()
        for trainer in trainers:
            trainer.train_epoch(epoch)
        times.append(time.perf_counter() - started)
    peak = peak_bytes()
    return {"rows": rows, "runs": runs, "epoch_seconds": min(times), "peak_host_mb": peak / 2**20}
