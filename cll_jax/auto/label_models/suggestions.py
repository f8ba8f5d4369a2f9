"""A log of some model's suggestions, each accepted, rejected or left without a reaction.

The likelihood is that of the reaction, given the suggestion. That of the suggestion itself would
be highest for a copy of the model that made it, mistakes included.
"""

import dataclasses
from typing import Self

import numpy as np

from cll_jax.auto.label_models.answers import Answers
from cll_jax.auto.label_models.by_source import BySource, Params, Rates, Said
from cll_jax.auto.label_models.named import implied_by_a_name
from cll_jax.auto.tuning import RatePrior
from cll_jax.labels.statements import Origin, Statements
from cll_jax.maths import chances


@dataclasses.dataclass(frozen=True)
class Suggestions(BySource):
    """A reaction errs as an answer does. Silence has one chance if right, and another if wrong.

    Attributes:
        trust: the chance, before any reaction, that a suggestion is better than a random class.
    """

    trust: float = 0.0

    kind = "suggestions"
    reliability = staticmethod(Answers.reliability)

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        in_a_log = np.isin(statements.origin, (Origin.SUGGESTED, Origin.IGNORED))
        return in_a_log & ~implied_by_a_name(statements)

    def priors(self) -> dict[str, RatePrior]:
        slip, silence = self.tuning.reaction_slip, self.tuning.silence
        slips = {"miss": slip, "false_yes": slip}
        return slips | {"silent_if_right": silence, "silent_if_wrong": silence}

    def chances(self, said: Said, rates: Rates) -> chances.Chances:
        silent = said.origin == Origin.IGNORED.value
        if_class, otherwise = chances.of_reaction(said.yes, 1 - said.yes - silent, **rates)
        suggested, passed_over = chances.of_name(1 - self.trust, self.classes)
        return if_class * (1 + silent * (suggested / passed_over - 1)), otherwise

    def teaching(self) -> Self:
        """Where nobody reacted, the suggestion is all that there is to learn from."""
        return dataclasses.replace(self, trust=self.tuning.suggestion_trust)

    def first_params(self, said: Said) -> Params:
        """Starts from the belief that most of the suggestions without a reaction were right."""
        silent = np.sum(said.origin == Origin.IGNORED)
        accepted = np.sum(said.yes)
        rejected = len(said.yes) - silent - accepted
        wrong = self.tuning.silent_wrong_share * silent
        odds = np.array([(silent - wrong + 1) / (accepted + 1), (wrong + 1) / (rejected + 1)])
        prior, params = self.tuning.silence, super().first_params(said)
        params.shared[2:] = (np.log(odds) - prior.logit) / prior.shared_scale
        return params
