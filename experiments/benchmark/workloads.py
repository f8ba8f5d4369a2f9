"""The work that is timed: the library's own trainer, on random images of the papers' shapes."""

from collections.abc import Callable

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


def matrix_products(steps: int) -> Callable[[], None]:
    """The floor: the five matrix products of the MLP's step, `steps` times, and nothing else."""

    def step(_: jax.Array, operands: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        x, w1, w2 = operands
        hidden = x @ w1.T
        logits = hidden @ w2.T
        # The gradients become the next weights, or the loop would make the products only once.
        return x, (logits @ w2).T @ x, logits.T @ hidden

    run = jax.jit(lambda operands: jax.lax.fori_loop(0, steps, step, operands))
    # Zeros stay finite, and a dense product takes as long on them as on anything.
    operands = tuple(jnp.zeros(shape) for shape in ((BATCH, 784), (500, 784), (10, 500)))
    return lambda: jax.block_until_ready(run(operands))
