"""Time and memory at ten times the rows and ten times the runs, each in a new process."""

import time

import cll_jax
from experiments.benchmark import workloads
from experiments.processes import in_new_process, peak_bytes

_SIZES = {"base": (20_000, 2), "rows": (200_000, 2), "runs": (20_000, 20)}


def scaling() -> dict[str, dict[str, float]]:
    """Call it before this process starts JAX, which would claim most of a GPU's memory."""
    return {name: in_new_process(_measure, *size) for name, size in _SIZES.items()}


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
