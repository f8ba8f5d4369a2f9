"""Both sides on the same work. Heats find PyTorch's fastest way, which then runs against ours."""

import contextlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from cll_jax._base.errors import InputError
from experiments.benchmark import handover, rivals, workloads
from experiments.benchmark.workloads import Workload

# A side takes an epoch's number, and gives the seconds that its turn took.
Side = Callable[[int], float]

_HEATS = 3
# The pause lets the side before stop spinning its threads.
_PAUSE_SECONDS = 0.2


def race(
    workload: Workload,
    ways: Sequence[str],
    rounds: int,
    device: str,
    turn_seconds: float | None = None,
) -> dict[str, Any]:
    """Times the first steps of successive epochs. The figures are medians of the rounds.

    With `turn_seconds`, both sides take only as many of the steps as ours can in that time.
    """
    model, runs, steps, precision = workload
    data = workloads.images(model, workloads.TRAINING_ROWS[model])
    started = time.perf_counter()
    trainers = workloads.trainers(model, data, runs, precision=precision)
    for trainer in trainers:
        trainer.train_epoch(0, steps=1)
    compile_seconds = time.perf_counter() - started
    if turn_seconds is not None:
        fitting = round(turn_seconds / (trainers[0].probe() * len(trainers)))
        steps = min(steps, max(1, fitting))
        workload = workload._replace(steps=steps)
    work = handover.work(trainers, data["x_train"], precision, device)

    def ours(epoch: int) -> float:
        return sum(_seconds(t.train_epoch, epoch, steps=steps) for t in trainers)

    with contextlib.ExitStack() as stack:

        def side(starting: contextlib.AbstractContextManager[rivals.Rival]) -> Side:
            rival = stack.enter_context(starting)
            # The first steps compile, and give the optimiser its state.
            rival.train(handover.batches(trainers, 0, 2))
            return lambda epoch: _seconds(rival.train, handover.batches(trainers, epoch, steps))

        entered = {}
        for way in (way for way in ways if rivals.applies(way, work)):
            try:
                entered[way] = side(rivals.rival(way, work))
            except RuntimeError as error:
                cause = str(error).strip().partition("\n")[0]
                raise InputError(
                    f"PyTorch cannot run as {way!r} here, so leave it out of --rivals. {cause}"
                ) from error
        heats = {way: min(each) for way, each in _turns(entered, _HEATS, workload).items()}
        fastest = min(heats, key=heats.__getitem__)
        sides = {"cll_jax": ours, "pytorch": entered[fastest]}
        if model == "mlp":
            products = workloads.matrix_products(workload)
            sides |= {"floor": lambda _: _seconds(products)}
            sides |= {"pytorch_floor": side(rivals.floor(work))}
        times = _turns(sides, rounds, workload)
    ratios = np.divide(times["pytorch"], times["cll_jax"])
    result = {
        "runs": runs,
        "steps": steps,
        "precision": precision,
        "compile_seconds": compile_seconds,
        "heats_ms_per_step": heats,
        "rival": fastest,
        "ms_per_step": {name: float(np.median(each)) for name, each in times.items()},
        "speedup": float(np.median(ratios)),
        "speedup_range": [float(ratios.min()), float(ratios.max())],
    }
    if "floor" in times:
        result["times_floor"] = float(np.median(np.divide(times["cll_jax"], times["floor"])))
    return result


def _turns(sides: Mapping[str, Side], rounds: int, workload: Workload) -> dict[str, list[float]]:
    """Each side's milliseconds for one step of one run. Every other round goes backwards."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for number in range(rounds):
        for name in reversed(times) if number % 2 else times:
            time.sleep(_PAUSE_SECONDS)
            times[name].append(1e3 * sides[name](number) / workload.steps / workload.runs)
    return times


def _seconds(function: Callable[..., object], *arguments: object, **options: object) -> float:
    started = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - started
