"""From inputs and marks to a predictor, with predictions made without each row's own labels."""

import dataclasses
import math

import numpy as np

from cll_jax import auto
from cll_jax._base.errors import InputError
from cll_jax._base.progress import Progress
from cll_jax.inputs.rows import Rows
from cll_jax.labels.statements import Labels
from cll_jax.methods import registry
from cll_jax.models import build_model
from cll_jax.models.adapter import Network
from cll_jax.training.choices import Choices, Learned
from cll_jax.training.crossfit import CrossFit, Schedule, assign_folds
from cll_jax.training.predictor import Predictor
from cll_jax.training.protocols import training_defaults
from cll_jax.training.step import Program, Task
from cll_jax.training.trainer import seed_key


def learn(
    inputs: Rows,
    marks: Labels,
    choices: Choices,
    on_progress: Progress,
) -> Learned:
    """Trains `auto`, or a method of the registry, which has no use for unlabelled rows."""
    rows = marks.labelled_rows
    if len(rows) < 2:
        raise InputError(f"Fitting needs at least 2 labelled rows, but got {len(rows)} sample(s).")
    is_auto = choices.method == registry.AUTO
    if is_auto and choices.loss not in (None, "cce"):
        raise InputError("Method auto takes no loss. Choose a method too, such as forward.")
    kept = np.flatnonzero(marks.weights > 0) if is_auto else rows
    if len(kept) < len(inputs):
        inputs = inputs.select(kept)
    weights = marks.weights[kept] / marks.weights[kept].mean()
    marks = dataclasses.replace(marks.select(kept), weights=weights)
    if is_auto:
        return auto.Learner(inputs).learn(marks, choices, on_progress)
    return _train_method(inputs, marks, choices, on_progress)


def _train_method(inputs: Rows, marks: Labels, choices: Choices, on_progress: Progress) -> Learned:
    """One method of the registry, with the defaults that `cll-jax run` has for such inputs."""
    told, shape = choices.assumptions, inputs.shape
    method, loss = registry.method_and_loss(choices.method, choices.loss, told, len(shape) == 4)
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
    task = Task(seed_key(choices.seed, 0), labels, marks.weights, told)
    crossfit = CrossFit(inputs, assign_folds(marks, choices.folds, choices.seed), choices.seed)
    weights = crossfit.train(
        Program(network, method, loss, settings["optimizer"], settings["batch_size"]),
        [task._replace(weight_decay=settings["weight_decay"])] * (crossfit.fold_of.max() + 2),
        Schedule(steps, settings["learning_rate"], settings["schedule"]),
        on_progress,
    )
    decoder = method.name if registry.METHODS.get(method.name) is method else None
    offsets = np.zeros(len(told.t_hat))
    predictors = [Predictor(network.module, decoder, told, own, offsets) for own in weights]
    name = method.name if loss is None else f"{method.name} with {loss.name}"
    text = f"{name}, {registry.name_of(settings['model'])} model"
    return Learned(predictors[-1], crossfit.held_out(predictors), text)
