"""From inputs and labels to a predictor, and to predictions made without each row's own labels."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp

from cll_jax import auto
from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, counted, warn
from cll_jax.auto.deep import recipe as deep
from cll_jax.auto.features.representation import points_of
from cll_jax.auto.noise import LabelNoise
from cll_jax.auto.recipe import Learned
from cll_jax.inputs.preprocessing import Preprocessor
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import OUTRIGHT, Labels, Origin
from cll_jax.labels.vocabulary import other_index
from cll_jax.maths.arguments import Array
from cll_jax.methods import Method, registry
from cll_jax.methods.contract import with_shares_of
from cll_jax.models import build_model
from cll_jax.models.adapter import Network
from cll_jax.training.choices import Choices
from cll_jax.training.crossfit import CrossFit, Schedule
from cll_jax.training.hardware import Execution
from cll_jax.training.own_code import OwnCode
from cll_jax.training.predictor import Predictor
from cll_jax.training.protocols import HIGH_EFFORT, training_defaults
from cll_jax.training.step import Program, Task
from cll_jax.training.trainer import seed_key

# This is the prior deviation of the logarithm of a decoder's inverse temperature.
_FACTOR_DEVIATION = 2.0


def first_guess(
    preprocessor: Preprocessor, inputs: Rows, classes: np.ndarray, texts: Sequence[str]
) -> np.ndarray | None:
    """[n, K], how like the classes' texts the rows are, if their encoder can say.

    No text describes `other`. A row is as like it as it is unlike the nearest of the rest.
    """
    if (other := other_index(classes)) < 0 or len(classes) < 3:
        return preprocessor.first_guess(inputs, texts)
    guess = preprocessor.first_guess(inputs, [*texts[:other], *texts[other + 1 :]])
    if guess is None:
        return None
    nearest = guess.max(1)
    return np.insert(guess, other, 2 * np.quantile(nearest, 1 / len(classes)) - nearest, 1)


def learn(
    inputs: Rows,
    labels: Labels,
    choices: Choices,
    on_progress: OnProgress,
    guess: np.ndarray | None = None,
) -> Learned:
    """Trains `auto` on every row with weight, or a method of the registry on the labelled ones.

    With a first `guess`, the [n, K] likeness of the rows to the classes, `auto` needs no label.
    """
    labelled, is_auto = labels.labelled_rows, choices.method == registry.AUTO
    rows = np.flatnonzero(labels.weights > 0) if is_auto else labelled
    count = len(rows if is_auto and guess is not None else labelled)
    if count < 2:
        raise InputError(f"Fitting needs at least 2 labelled rows, but got {count} sample(s).")
    inputs, labels = _only(rows, inputs, labels)
    if not is_auto:
        return _train_method(inputs, labels, choices, on_progress)
    if choices.loss not in (None, "cce"):
        raise InputError("Method auto takes no loss. Choose a method too, such as forward.")
    learner = auto.Learner(inputs, first_guess=None if guess is None else guess[rows])
    if choices.effort != HIGH_EFFORT:
        return learner.learn(labels, choices, on_progress)
    deep.check_images(inputs.shape)
    learned = deep.DeepFit(learner, inputs, labels, choices, Execution()).learn_in_cache(
        on_progress
    )
    return dataclasses.replace(learned, held_out=rows[learned.judged_rows(labels)])


def _only(rows: np.ndarray, inputs: Rows, labels: Labels) -> tuple[Rows, Labels]:
    """These rows, with their weights scaled to a mean of 1."""
    weights = labels.weights[rows] / labels.weights[rows].mean()
    if len(rows) < len(inputs):
        inputs = inputs.select(rows)
    return inputs, dataclasses.replace(labels.select(rows), weights=weights)


def _train_method(
    inputs: Rows, labels: Labels, choices: Choices, on_progress: OnProgress
) -> Learned:
    """One method of the registry, with the defaults that `cll-jax run` has for such inputs."""
    _warn_of_unused(labels)
    assumptions, size = choices.assumptions, len(labels.classes)
    are_images = len(inputs.shape) == 4
    method, loss = registry.method_and_loss(choices.method, choices.loss, assumptions, are_images)
    given = {name: value for name, value in vars(choices).items() if value is not None}
    settings = training_defaults(None, "", inputs.shape, choices.model) | given
    network = Network(build_model(settings["model"], size), choices.precision)
    augment = registry.get_augmentation(choices.augment, are_images)
    program = Program(network, method, loss, settings["optimizer"], settings["batch_size"], augment)
    program = OwnCode(program, assumptions, inputs.shape[1:]).program
    steps = settings["epochs"] * math.ceil(len(inputs) / settings["batch_size"])
    counts = _counts_for(method, labels, assumptions.t_hat)
    # The counts of chosen questions, or of rules, say nothing of the classes' sizes.
    if (
        not (choices.match_shares or method.supervised)
        and np.isin(labels.statements.origin, OUTRIGHT).all()
    ):
        assumptions = with_shares_of(counts, assumptions)
    task = Task(
        seed_key(choices.seed, 0),
        counts,
        labels.weights,
        assumptions,
        weight_decay=settings["weight_decay"],
    )
    features = functools.cache(lambda: points_of(inputs))
    crossfit = CrossFit(inputs, labels, choices.folds, choices.seed, features)
    schedule = Schedule(steps, settings["learning_rate"], settings["schedule"])
    trained = crossfit.train(program, lambda fold: task, schedule, on_progress)
    predictors = [Predictor.of(program, assumptions, weights) for weights in trained]
    name = method.name if loss is None else f"{method.name} with {loss.name}"
    description = f"{name}, {registry.name_of(settings['model'])} model"
    held_out = crossfit.held_out(predictors)
    # The softmax of a user's own decoder is the probabilities, by its contract.
    if not isinstance(predictors[-1].decoder, str):
        return Learned(predictors[-1], held_out, description)
    factor = _inverse_temperature(held_out, labels, assumptions.t_hat)
    predictor = dataclasses.replace(predictors[-1], inverse_temperature=factor)
    return Learned(predictor, log_softmax(factor * held_out, axis=1), description)


def _inverse_temperature(scores: np.ndarray, labels: Labels, t_hat: Array) -> float:
    """The factor under which held-out labels are likeliest, since CPE's distances have no scale."""
    evidence = LabelNoise.assumed(np.asarray(t_hat)).log_evidence(labels)

    def cost(log_factor: float) -> float:
        log_p = log_softmax(math.exp(log_factor) * scores, axis=1)
        likelihood = labels.weights @ logsumexp(log_p + evidence, axis=1)
        return (log_factor / _FACTOR_DEVIATION) ** 2 / 2 - likelihood

    return math.exp(minimize_scalar(cost, bounds=(-3 * _FACTOR_DEVIATION, 3 * _FACTOR_DEVIATION)).x)


def _warn_of_unused(labels: Labels) -> None:
    """A method of the registry knows only ruled-out classes, and one true class for a row."""
    said = labels.statements
    overruled = said.yes & (said.label != labels.known[said.row])
    if unused := int(np.sum(overruled | (said.origin == Origin.IGNORED))):
        warn(
            f"This method leaves out {counted(unused, 'label')}: suggestions without a reaction, "
            'and "yes" answers that disagree. Method auto learns from those too.'
        )


def _counts_for(method: Method, labels: Labels, t_hat: Array) -> np.ndarray:
    """The [n, K] counts that a method learns from."""
    if not method.supervised:
        # A known class counts as the K − 1 labels that it would be expected to get.
        return labels.counts + (len(t_hat) - 1) * labels.known_mask @ np.asarray(t_hat)
    if not labels.known_mask.any():
        raise InputError(f"Method {method.name} learns from true labels, and none are known.")
    return labels.known_mask
