"""The estimator's parameters, checked for the learner and made plain for a model file."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax._base.notices import warn
from cll_jax.classifier.fitted import FittedModel
from cll_jax.inputs.encoders.choice import encoder_names
from cll_jax.labels.matrices import ordered_matrix, ordered_shares
from cll_jax.methods import Assumptions, registry
from cll_jax.methods.contract import HYPERPARAMETER
from cll_jax.tables.names import as_text
from cll_jax.training import optimizers
from cll_jax.training.choices import Choices
from cll_jax.training.protocols import (
    EFFORTS,
    HIGH_EFFORT,
    OPTIMIZERS,
    PRECISIONS,
    SCHEDULES,
    named_or_own,
)

_FOLDS = checks.number(int, "a whole number from 2 to 20", lambda folds: 2 <= folds <= 20)
# What each of these parameters may be, apart from None.
_ALLOWED: dict[str, checks.Parser] = {
    "epochs": checks.COUNT,
    "batch_size": checks.COUNT,
    "learning_rate": checks.POSITIVE,
    "weight_decay": checks.NON_NEGATIVE,
    "optimizer": named_or_own(OPTIMIZERS),
    "schedule": named_or_own(SCHEDULES),
    "precision": checks.choice(PRECISIONS),
    "effort": checks.choice(EFFORTS),
}


def checked_choices(parameters: Mapping[str, Any], classes: np.ndarray) -> Choices:
    """Checks the parameters that the learner takes, so that a mistake shows early."""
    checked = {
        name: None if parameters[name] is None else parse(name, parameters[name])
        for name, parse in _ALLOWED.items()
    }
    checked |= {name: optimizers.imported(checked[name]) for name in ("optimizer", "schedule")}
    method, transition = parameters["method"], parameters["transition"]
    hyperparameters = _hyperparameters(method, parameters["hyperparameters"])
    _check_training_fits_together(parameters)
    if checked["effort"] == HIGH_EFFORT:
        _check_suits_high_effort(parameters)
    class_shares = _class_shares(parameters["class_shares"], classes)
    assumptions = Assumptions.of(_assumed_matrix(transition, classes), class_shares)
    return Choices(
        method=method,
        loss=parameters["loss"],
        model=parameters["model"],
        augment=parameters["augment"],
        folds=_FOLDS("folds", parameters["folds"]),
        seed=_seed(parameters["random_state"]),
        assumptions=assumptions._replace(hyperparameters=hyperparameters),
        match_shares=class_shares is not None,
        transition_known=_is_known(transition),
        **checked,
    )


def stored_settings(parameters: Mapping[str, Any], fitted: FittedModel) -> dict[str, Any]:
    """The parameters for a model file, with the values that a path, a set or a mapping gave."""
    settings, assumptions = dict(parameters), fitted.predictor.assumptions
    if descriptions := settings["class_descriptions"]:
        settings["class_descriptions"] = {
            as_text(name): descriptions[name] for name in descriptions
        }
    if settings["classes"] is not None or descriptions:
        settings["classes"] = fitted.classes
    if _is_known(settings["transition"]):
        settings["transition"] = assumptions.t_hat
    if settings["class_shares"] is not None:
        settings["class_shares"] = assumptions.class_shares
    if given := settings["hyperparameters"]:
        settings["hyperparameters"] = {name: HYPERPARAMETER(name, given[name]) for name in given}
    if not isinstance(settings["encoder"], str | None):
        settings["encoder"] = encoder_names(settings["encoder"])
    if not isinstance(settings["random_state"], numbers.Integral):
        settings["random_state"] = None
    return settings


def _hyperparameters(method: registry.MethodLike, given: object) -> dict[str, float]:
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise InputError(f'hyperparameters must be such as {{"tau": 0.5}}, got {given!r}.')
    if method != registry.AUTO:
        return registry.hyperparameters_of(registry.get_method(method), given)
    registry.check_hyperparameter_names(given, [])
    return {}


def _check_training_fits_together(parameters: Mapping[str, Any]) -> None:
    given = {name for name, value in parameters.items() if value is not None}
    if parameters["precision"] == "float32":
        given.remove("precision")
    if registry.get_augmentation(parameters["augment"]) is None:
        given.discard("augment")
    unused = sorted(given & {"optimizer", "schedule", "precision", "augment"})
    if unused and parameters["method"] == registry.AUTO:
        raise InputError(
            f"Method auto chooses its own {unused[0]}. Choose a method too, such as forward."
        )
    overruled, reason = optimizers.overruled_settings(
        parameters["optimizer"], parameters["schedule"]
    )
    if given.intersection(overruled):
        raise InputError(reason)


def _check_suits_high_effort(parameters: Mapping[str, Any]) -> None:
    if parameters["method"] != registry.AUTO:
        raise registry.takes_no_effort()
    for name in ("encoder", "model"):
        if parameters[name] is not None:
            raise registry.not_with_high_effort(name)


def _is_known(transition: object) -> bool:
    """Whether the parameter states the labels' matrix, so that no other bias is looked for."""
    if isinstance(transition, str):
        return transition not in ("uniform", "random")
    return transition is not None


def _assumed_matrix(transition: object, classes: np.ndarray) -> np.ndarray:
    # A matrix drawn here would have nothing to do with the one that made the labels.
    if isinstance(transition, str) and transition == "random":
        warn(
            "The transition 'random' does not say which matrix the labels follow, so it is taken "
            "as unknown, as it is by default. If you know the matrix, give its values or its file."
        )
    return ordered_matrix(transition if _is_known(transition) else "uniform", classes)


def _class_shares(shares: object, classes: np.ndarray) -> tuple[float, ...] | None:
    if shares is None:
        return None
    ordered = ordered_shares(shares, classes)
    if not isinstance(ordered, Iterable):
        raise InputError(f"class_shares must be a list or a mapping, got {shares!r}.")
    return checks.shares("class_shares", ordered)


def _seed(random_state: object) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = check_random_state(random_state).randint(2**31 - 1)
    return checks.SEED("random_state", random_state)
