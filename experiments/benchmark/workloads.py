"""The work that is timed: the library's own trainer, on random images of the papers' shapes."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from cll_jax.sweeps.plan import Plan
from cll_jax.training.jobs import Job
from cll_jax.training.trainer import Trainer

SHAPES = {"mlp": (28, 28, 1), "cnn": (32, 32, 3)}
# These are the papers' sizes. A smaller set would fit in the processor's cache, unlike a real one.
TRAINING_ROWS = {"mlp": 54_000, "cnn": 45_000}
BATCH = 256


class Workload(NamedTuple):
    """So many runs of a model, and the steps that each takes in one timed turn."""

    model: str
    runs: int
    steps: int
    precision: str = "float32"


def images(model: str, rows: int) -> dict[str, np.ndarray]:
    """Noise with a faint pattern for each class, so that training takes both kinds of step."""
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 10
    patterns = rng.integers(0, 128, (10, *SHAPES[model]), np.uint8)
    x = rng.integers(0, 128, (rows, *SHAPES[model]), np.uint8)
    for label, pattern in enumerate(patterns):
        x[label::10] += pattern
    return {"x_train": x, "y_train": y, "x_test": x[:BATCH], "y_test": y[:BATCH]}


def trainers(
    model: str, data: dict[str, np.ndarray], runs: int, **settings: object
) -> list[Trainer[Job]]:
    """The trainers of a sweep over seeds, as `cll_jax.sweep` would make them."""
    fixed = {"protocol": "ishiguro", "validation_share": 0, "seed": range(runs)}
    plan = Plan([{"dataset": data, "model": model, **fixed, **settings}])
    return [plan.epoch_runs.trainer(plan.settings(chunk)) for chunk in plan.chunks()]


def matrix_products(workload: Workload) -> Callable[[], object]:
    """The floor: the five matrix products of each of the MLP's steps, and nothing else."""
    devices = min(workload.runs, jax.local_device_count())
    steps = workload.steps * math.ceil(workload.runs / devices)
    # A product is [rows, inner] times [inner, columns].
    forward = [(BATCH, 784, 500), (BATCH, 500, 10)]
    sizes = [*forward, (BATCH, 10, 500), (10, BATCH, 500), (500, BATCH, 784)]

    def products(lefts: list[jax.Array], rights: list[jax.Array]) -> list[jax.Array]:
        def step(_: jax.Array, carry: tuple[list[jax.Array], ...]) -> tuple[list[jax.Array], ...]:
            # Each step changes one value, or the loop would make the products only once.
            lefts = [a.at[0, 0].set(c[0, 0].astype(a.dtype)) for a, c in zip(*carry, strict=True)]
            pairs = zip(lefts, rights, strict=True)
            return lefts, [jnp.dot(a, b, preferred_element_type=jnp.float32) for a, b in pairs]

        results = [jnp.zeros((rows, columns)) for rows, _, columns in sizes]
        return jax.lax.fori_loop(0, steps, step, (lefts, results))[1]

    # Zeros stay finite, and a dense product takes as long on them as on anything.
    lefts = [jnp.zeros((devices, *size[:2]), workload.precision) for size in sizes]
    rights = [jnp.zeros((devices, *size[1:]), workload.precision) for size in sizes]
    run = functools.partial(jax.pmap(products), lefts, rights)
    jax.block_until_ready(run())
    return lambda: jax.block_until_ready(run())
