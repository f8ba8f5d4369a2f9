"""Time and memory at ten times the rows and ten times the runs, each in a new process."""

import concurrent.futures
import multiprocessing
import resource
import sys
import time

import cll_jax
from experiments.benchmark import workloads

_SIZES = {"base": (20_000, 2), "rows": (200_000, 2), "runs": (20_000, 20)}


def scaling() -> dict[str, dict[str, float]]:
    """Call it before this process starts JAX, which would claim most of a GPU's memory."""
    results = {}
    for name, (rows, runs) in _SIZES.items():
        context = multiprocessing.get_context("spawn")
        with concurrent.futures.ProcessPoolExecutor(1, context) as pool:
            results[name] = pool.submit(_measure, rows, runs).result()
    return results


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
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    return {"rows": rows, "runs": runs, "epoch_seconds": min(times), "peak_host_mb": peak / 2**20}
