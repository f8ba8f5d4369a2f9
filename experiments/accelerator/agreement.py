"""Work whose results must be the same on every machine.

`python -m experiments.accelerator.agreement FILE.npz CASE…` stores those of this process's devices.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.flatten_util import ravel_pytree

import cll_jax

# A learning rate this small leaves the parameters as they were initialised.
_STANDING_STILL = 1e-30
_MOST_COMPARED = 100_000


class Computation(NamedTuple):
    """Numbers to compare, and the `difference` up to which they agree."""

    title: str
    measure: Callable[[], Any]
    tolerance: float


def difference(found: np.ndarray, expected: np.ndarray) -> float:
    """The length of the error, as a share of the length of the expected numbers."""
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def _labels() -> np.ndarray:
    classes, t = np.arange(100_000) % 10, cll_jax.perturbed_matrix()
    return np.eye(10)[np.asarray(cll_jax.sample_labels(jax.random.key(0), classes, t))]


def _risks() -> jax.Array:
    """The class risks subtract nearly equal sums, so they show a rounded product at once."""
    t_hat, generator = cll_jax.perturbed_matrix(), np.random.default_rng(0)
    logits, labels = generator.normal(size=(256, 10)), generator.integers(10, size=256)
    t_inv, shares = cll_jax.inverse(t_hat), cll_jax.implied_label_shares(t_hat)
    return cll_jax.class_risks(cll_jax.losses.cce(logits), labels, t_inv, shares)


def _theorem() -> list[bool]:
    t_hat = cll_jax.perturbed_matrix()
    t = t_hat @ cll_jax.symmetric_noise(10, 0.4)
    checked = (cll_jax.theory.check(t_hat, t, loss) for loss in ("wmae", "mae"))
    return [conditions.verdicts["ishiguro_1"].holds for conditions in checked]


def _updates(model: str, seeds: int, steps: int) -> np.ndarray:
    """How a few steps move the parameters. They are SGD's, since Adam would hide a wrong factor."""
    y = np.arange(32 * steps) % 10
    x = np.random.default_rng(0).integers(0, 256, (len(y), 16, 16, 3), np.uint8)

    def parameters(learning_rate: float) -> np.ndarray:
        runs = cll_jax.sweep(
            dataset={"x_train": x, "y_train": y, "x_test": x[:10], "y_test": y[:10]},
            model=model,
            seed=range(seeds),
            optimizer="sgd",
            learning_rate=learning_rate,
            batch_size=32,
            epochs=1,
            validation_share=0,
        )
        flat = np.asarray(ravel_pytree([run.params for run in runs])[0])
        return flat[:: len(flat) // _MOST_COMPARED + 1]

    with jax.default_matmul_precision("highest"):
        return parameters(0.02) - parameters(_STANDING_STILL)


def _accuracy(**settings: Any) -> list[float]:
    """The mean over whole runs, at the precision that the device chooses."""
    runs = cll_jax.sweep(dataset="digits", noise_rate=0.1, **settings)
    return [float(np.mean([run.test_accuracy for run in runs]))]


# A ReLU or a maximum that rounding flips changes the updates by about 1e-3. Of the labels, 0.015
# lets one in ten thousand differ.
CASES = {
    "labels": Computation("the labels of a seed", _labels, 0.015),
    "risks": Computation("the class risks", _risks, 1e-4),
    "theorem": Computation("Theorem 1 on t_hat @ noise", _theorem, 0),
    "mlp": Computation("6 steps of 5 MLPs at once", functools.partial(_updates, "mlp", 5, 6), 0.02),
    "cnn": Computation("6 steps of a CNN", functools.partial(_updates, "cnn", 1, 6), 0.02),
    "resnet": Computation(
        "a step of a ResNet", functools.partial(_updates, "preact_resnet18", 1, 1), 0.02
    ),
    "accuracy": Computation(
        "the accuracy of 8 runs on digits",
        functools.partial(_accuracy, method="forward", seed=range(8), epochs=30),
        0.03,
    ),
    "auto": Computation(
        "the accuracy of auto on digits", functools.partial(_accuracy, method="auto"), 0.03
    ),
}


if __name__ == "__main__":
    path, *names = sys.argv[1:]
    cll_jax.use_all_cores()
    measured: dict[str, Any] = {name: np.asarray(CASES[name].measure(), float) for name in names}
    devices = f"{jax.device_count()} × {jax.devices()[0].device_kind}"
    np.savez_compressed(path, backend=jax.default_backend(), devices=devices, **measured)
