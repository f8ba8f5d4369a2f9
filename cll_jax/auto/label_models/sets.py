"""Sets of classes that are ruled out together: by a rule, or by not being a row's candidates.

With chance `noise` the set is a random one of its size, and otherwise it spares the true class.
Where a rule speaks depends on the input alone, so its silence says nothing more of the class.
"""

import numpy as np

from cll_jax.auto.label_models.by_source import BySource, Rates, Said
from cll_jax.auto.tuning import RatePrior
from cll_jax.labels.statements import Origin, Statements
from cll_jax.maths import chances


class Rules(BySource):
    """Each rule has its own noise."""

    kind = "rule"
    votes_are_sets = True

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.origin == Origin.RULE

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": self.tuning.rule_noise}

    def chances(self, said: Said, rates: Rates) -> chances.Chances:
        return chances.of_exclusion(rates["noise"], said.set_size, self.classes)


class CandidateSets(Rules):
    """To say that it is one of some classes is to rule out the rest."""

    kind = "candidates"

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.origin == Origin.CANDIDATES

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": self.tuning.candidates_noise}
