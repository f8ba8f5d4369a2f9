"""How a run's id and its record know the user's own code."""

from collections.abc import Callable

import flax.linen as nn

from cll_jax._base.digests import digest
from cll_jax._base.plugins import source_digest
from cll_jax.methods import Method, registry
from cll_jax.models.building import MODELS, as_given, definition_of, weights_digest
from cll_jax.sweeps.settings import Settings
from cll_jax.training import optimizers


def digests(settings: Settings, module: nn.Module) -> list[str]:
    """Hashes of the loss, the method and the model, less the built-in ones. Ids depend on them."""
    definitions = [
        registry.user_definition("loss", settings.loss),
        registry.user_definition("method", settings.method),
        None if type(module) in MODELS.values() else definition_of(module),
    ]
    found = [
        _method_digest(definition) if isinstance(definition, Method) else source_digest(definition)
        for definition in definitions
        if definition is not None
    ]
    weights = weights_digest(as_given(module))
    return found if weights is None else [*found, weights]


def optax_name(setting: str, value: object, identity: str) -> str:
    """The name of an optimiser or a schedule. One that has none is known by its hash."""
    return (
        f"{setting} {identity[:6]}" if optimizers.is_anonymous(value) else registry.name_of(value)
    )


def _method_digest(method: Method) -> str:
    """Hashes what differs from the defaults, so that changes to those leave stored runs valid."""
    plain = Method(method.name, method.objective)
    optional = [f for f in (method.init, method.decode) if f not in (plain.init, plain.decode)]
    functions: list[Callable] = [*optional, method.objective, *method.views]
    # The name shows the arguments of a partial function.
    code = [(registry.name_of(function), source_digest(function)) for function in functions]
    return digest(code, method.ascends, method.supervised)
