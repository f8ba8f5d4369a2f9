"""From inputs and marks to a predictor, with predictions made without each row's own labels."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp

from cll_jax.auto import likelihood
from cll_jax.auto.crossfit import CrossFit, Schedule
from cll_jax.auto.predictor import Predictor
from cll_jax.data.features import Rows
from cll_jax.data.marks import Marks
from cll_jax.errors import InputError, unknown_name
from cll_jax.methods import Assumptions, Loss, Method, registry
from cll_jax.models import MLP, build_model
from cll_jax.models.adapter import Network
from cll_jax.training.protocols import training_defaults
from cll_jax.training.step import Program, Task
from cll_jax.training.trainer import seed_key

# Precisions of a Gaussian prior on the weights, strongest first; the decay is one over the rows.
_PRIORS = (8.0, 2.0, 0.5, 0.1)
_HIDDEN = 64
_FEWEST_STEPS = 480


@dataclasses.dataclass(frozen=True)
class Choices:
    """The user's settings. What is None is chosen here."""

    method: Any
    loss: Any
    model: Any
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    weight_decay: float | None
    folds: int
    seed: int
    assumptions: Assumptions
    match_shares: bool
    transition_known: bool = False


@dataclasses.dataclass(frozen=True)
class Learned:
    """A predictor, and how to judge it.

    Attributes:
        log_p: [m, K] for the labelled rows, each from a model that did not train on it.
        candidates: how many could have been chosen by looking at these same labels.
    """

    predictor: Predictor
    log_p: np.ndarray
    description: str
    candidates: int = 1


def learn(
    inputs: Rows,
    marks: Marks,
    choices: Choices,
    on_progress: Callable[[float], None],
    memo: dict[str, Any] | None = None,
) -> Learned:
    """Trains on the labelled rows: with `auto`, the best of several candidates."""
    rows = marks.labelled_rows
    if len(rows) < 2:
        raise InputError(f"Fitting needs at least 2 labelled rows, but got {len(rows)} sample(s).")
    labelled = Rows((len(rows), *inputs.shape[1:]), lambda batch: inputs[rows[batch]])
    crossfit = CrossFit(labelled, choices.folds, choices.seed)
    if choices.method == "auto":
        return _search(crossfit, marks.select(rows), choices, on_progress)
    return _train_method(crossfit, marks.select(rows), choices, on_progress)


def _search(
    crossfit: CrossFit, marks: Marks, choices: Choices, on_progress: Callable[[float], None]
) -> Learned:
    """For each model, weakens the regularisation until the held-out labels' likelihood falls."""
    if choices.loss not in (None, "cce"):
        raise InputError("Method auto takes no loss. Choose a method too, such as forward.")
    told, (rows, *example) = choices.assumptions, crossfit.inputs.shape
    size, batch_size = len(told.t_hat), choices.batch_size or 128
    models = {"linear": "linear", "mlp": MLP(size, _HIDDEN)}
    if choices.model is not None:
        models = {registry.name_of(choices.model): choices.model}
    decays = [prior / rows for prior in _PRIORS]
    decays = decays if choices.weight_decay is None else [choices.weight_decay]
    epochs = choices.epochs or np.clip(600_000 // rows, 3, 30)
    steps = max(int(epochs) * math.ceil(rows / batch_size), 0 if choices.epochs else _FEWEST_STEPS)
    # Adam moves every weight equally far, so the logits of wide inputs move further.
    rate = choices.learning_rate or 0.03 / math.sqrt(max(1, math.prod(example) / 16))
    evidence = likelihood.log_evidence(marks, told.t_hat, likelihood.ASSUMED_NOISE)
    task = _task(evidence - evidence.max(1, keepdims=True), marks, choices)

    count, best = len(models) * len(decays), None
    for family, (name, model) in enumerate(models.items()):
        network = Network(build_model(model, size))
        program = Program(network, likelihood.LIKELIHOOD, None, "adam", batch_size)
        previous = math.inf
        for done, decay in enumerate(decays, family * len(decays)):
            weights = crossfit.train(
                program,
                task._replace(weight_decay=decay),
                Schedule(steps, rate, "cosine"),
                lambda share, done=done: on_progress((done + share) / count),  # type: ignore[misc]
            )
            predictors = [_with_offsets(network, own, told) for own in weights]
            if choices.match_shares:
                predictors = [_matching_shares(own, crossfit.inputs, marks) for own in predictors]
            log_p = _held_out(crossfit, predictors)
            losses = likelihood.row_losses(log_p, marks, told.t_hat)
            if best is None or _clearly_lower(losses, best[0]):
                text = f"forward correction, {name} model, weight decay {decay:.2g}"
                best = losses, Learned(predictors[-1], log_p, text, count)
            # The strongest decay can leave a network at zero, which says nothing of the next.
            if losses.mean() > previous + 1e-3 / size:
                break
            previous = losses.mean()
    assert best is not None
    return best[1]


def _clearly_lower(losses: np.ndarray, simpler: np.ndarray) -> bool:
    """A freer model has to gain half a standard error, or luck would often choose it."""
    gains = simpler - losses
    return bool(gains.mean() > 0.5 * gains.std() / math.sqrt(len(gains)))


def _train_method(
    crossfit: CrossFit, marks: Marks, choices: Choices, on_progress: Callable[[float], None]
) -> Learned:
    """One method of the registry, with the defaults that `cll-jax run` has for such inputs."""
    told, shape = choices.assumptions, crossfit.inputs.shape
    method, loss = _method_and_loss(choices, shape)
    given = {name: value for name, value in vars(choices).items() if value is not None}
    settings = training_defaults(None, "", shape) | given
    if method.supervised:
        labels = marks.known_mask
        if not labels.any():
            raise InputError(f"Method {method.name} learns from true labels, and none are known.")
    else:
        # A true class counts as the K − 1 labels that it would be expected to get.
        labels = marks.counts + (len(told.t_hat) - 1) * marks.known_mask @ told.t_hat
    network = Network(build_model(settings["model"], len(told.t_hat)))
    steps = settings["epochs"] * math.ceil(shape[0] / settings["batch_size"])
    weights = crossfit.train(
        Program(network, method, loss, settings["optimizer"], settings["batch_size"]),
        _task(labels, marks, choices)._replace(weight_decay=settings["weight_decay"]),
        Schedule(steps, settings["learning_rate"], settings["schedule"]),
        on_progress,
    )
    decoder = method.name if registry.METHODS.get(method.name) is method else None
    offsets = np.zeros(len(told.t_hat))
    predictors = [Predictor(network.module, decoder, told, own, offsets) for own in weights]
    name = method.name if loss is None else f"{method.name} with {loss.name}"
    text = f"{name}, {registry.name_of(settings['model'])} model"
    return Learned(predictors[-1], _held_out(crossfit, predictors), text)


def _method_and_loss(choices: Choices, shape: tuple[int, ...]) -> tuple[Method, Loss | None]:
    try:
        method = registry.get_method(choices.method)
    except InputError:
        if ":" in str(choices.method):
            raise
        names = ["auto", *registry.METHODS, "module:function"]
        raise unknown_name("method", choices.method, names) from None
    if method.views and len(shape) != 4:
        raise InputError(f"Method {method.name} augments its inputs, so it needs images.")
    if method.default_loss is None:
        if choices.loss is not None:
            raise InputError(f"Method {method.name} takes no loss.")
        return method, None
    loss = registry.get_loss(choices.loss or method.default_loss)
    if reason := registry.unusable_loss(method, loss):
        raise InputError(reason)
    registry.check_loss_assumptions(loss, choices.assumptions)
    return method, loss


def _task(labels: np.ndarray, marks: Marks, choices: Choices) -> Task:
    weights = marks.weights / marks.weights.mean()
    return Task(seed_key(choices.seed, 0), labels, weights, choices.assumptions)


def _with_offsets(network: Network, weights: dict[str, Any], told: Assumptions) -> Predictor:
    offsets = likelihood.OFFSET_SCALE * weights["method"].astype(np.float64)
    return Predictor(network.module, None, told, weights | {"method": None}, offsets)


def _matching_shares(predictor: Predictor, inputs: Rows, marks: Marks) -> Predictor:
    """Shifts the offsets until the mean probabilities are the class shares (Sinkhorn's scaling)."""
    rows = np.arange(0, len(inputs), len(inputs) // 10_000 + 1)
    log_p, shares = predictor.log_probabilities(inputs, rows), predictor.assumptions.class_shares
    weights = marks.weights[rows, None] / marks.weights[rows].sum()
    shift = np.zeros(len(shares))
    for _ in range(100):
        step = np.log(shares) - logsumexp(log_softmax(log_p + shift, axis=1), 0, b=weights)
        shift += step
        if np.abs(step).max() < 1e-3:
            break
    return dataclasses.replace(predictor, offsets=predictor.offsets + shift)


def _held_out(crossfit: CrossFit, predictors: list[Predictor]) -> np.ndarray:
    log_p = np.empty((len(crossfit.inputs), len(predictors[0].offsets)))
    for rows, predictor in zip(crossfit.folds, predictors[:-1], strict=True):
        log_p[rows] = predictor.log_probabilities(crossfit.inputs, rows)
    final = predictors[-1].log_probabilities(crossfit.inputs, crossfit.folds[0][:1])
    if np.isnan(log_p).any() or np.isnan(final).any():
        raise InputError("Training diverged. Give a lower learning_rate.")
    return log_p
