"""From lists of settings to checked runs. Bad settings are refused before anything trains."""

import itertools
import logging
import math
from collections.abc import Mapping

from cll_jax._base.errors import InputError
from cll_jax.methods import registry
from cll_jax.models import build_model
from cll_jax.sweeps.hyperparameters import MAX_RUNS
from cll_jax.sweeps.kinds import RunKind, kind_of
from cll_jax.sweeps.settings import OPTIONS, Grid, Settings, is_function, is_named
from cll_jax.sweeps.simulation import Simulation
from cll_jax.sweeps.specs import RunSpec, recorded_name, specify
from cll_jax.training import optimizers
from cll_jax.training.protocols import HIGH_EFFORT, training_defaults

_log = logging.getLogger("cll_jax")


def check_grid(grid: Grid) -> None:
    """Refuses what it can at once, before a data set is downloaded or read."""
    count = math.prod(len(values) for values in grid.values())
    if count > MAX_RUNS:
        raise InputError(f"These lists multiply to {count:,} runs; the limit is {MAX_RUNS:,}.")
    for loss in grid.get("loss", ()):
        registry.get_loss(loss)
    for model in grid.get("model", ()):
        build_model(model, 2)
    for method in grid.get("method", ()):
        kind_of(method).check_method(method, grid)
    if HIGH_EFFORT in grid.get("effort", ()) and not any(
        is_named(method, registry.AUTO) for method in grid["method"]
    ):
        raise registry.takes_no_effort()
    for setting in ("method", "loss", "model"):
        _check_distinct_names(setting, grid.get(setting, []))
    _check_distinct_names("noise", list(filter(is_function, grid.get("noise", []))))
    _check_hyperparameters(grid)
    _check_optimizers(grid)


def expand(
    grid: Grid, simulation: Simulation, kinds: Mapping[type[RunKind], RunKind]
) -> list[RunSpec]:
    """Every combination of the values, less repeats and pairs that make no sense."""
    dataset, grid = simulation.dataset, simulation.unstacked(grid)
    (protocol,) = grid.get("protocol", [None])
    # No paper's protocol was made for an encoder's features.
    known_as = "" if "encoder" in grid else dataset.name
    names = [name for name in OPTIONS if name in grid]
    specs: dict[str, RunSpec] = {}
    skipped = []
    for values in itertools.product(*(grid[name] for name in names)):
        given = dict(zip(names, values, strict=True))
        # The effort only chooses the kind of run, so no other kind's id depends on it.
        kind = kinds[kind_of(given.get("method"), given.pop("effort", None))]
        defaults = training_defaults(protocol, known_as, dataset.x_train.shape, given.get("model"))
        settings = Settings(**kind.defaults(defaults) | given)
        if reason := kind.reason_to_skip(settings):
            skipped.append(reason)
            continue
        settings = kind.complete(simulation.complete(settings, grid))
        spec = specify(settings, kind, simulation)
        specs.setdefault(spec.id, spec)
    if not specs:
        raise InputError(skipped[0])
    # Each pair is met again for every value of the other settings.
    for reason in dict.fromkeys(skipped):
        _log.warning("Skipped: %s", reason)
    return list(specs.values())


def _check_hyperparameters(grid: Grid) -> None:
    """Each name has to belong to some method of the sweep. The others ignore it."""
    methods = [method for method in grid.get("method", ()) if not is_named(method, registry.AUTO)]
    names = dict.fromkeys(name for values in grid.get("hyperparameters", ()) for name in values)
    registry.check_hyperparameter_names(names, map(registry.get_method, methods))


def _check_optimizers(grid: Grid) -> None:
    """Refuses a rate or a schedule that was given, and that every run would overrule."""
    given = {name: grid.get(name, [None]) for name in ("optimizer", "schedule")}
    overruled = [
        optimizers.overruled_settings(*pair) for pair in itertools.product(*given.values())
    ]
    for setting in grid:
        if all(setting in settings for settings, _ in overruled):
            raise InputError(overruled[0][1])
    for setting, values in given.items():
        _check_distinct_names(setting, [x for x in values if not optimizers.is_anonymous(x)])


def _check_distinct_names(setting: str, values: list[object]) -> None:
    by_name: dict[str, object] = {}
    for value in values:
        name = recorded_name(value)
        if by_name.setdefault(name, value) != value:
            raise InputError(
                f"Two values of {setting} are both called {name}, so their results could not be "
                "told apart. Give them different names, or use functools.partial."
            )
