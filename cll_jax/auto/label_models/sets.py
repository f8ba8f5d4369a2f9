"""Sets of classes that are ruled out together: by a rule, or by not being a row's candidates.

With chance `noise` the set is a random one of its size, and otherwise it spares the true class.
"""

import dataclasses
from typing import Self

import numpy as np

from cll_jax.auto.label_models.by_source import BySource, Rates, Said
from cll_jax.auto.tuning import RatePrior
from cll_jax.labels.statements import Labels, Origin, Statements
from cll_jax.maths import chances


class CandidateSets(BySource):
    """To say that a row is of one of some classes is to rule out the rest."""

    kind = "candidates"
    votes_are_sets = True

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.origin == Origin.CANDIDATES

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": self.tuning.candidates_noise}

    def chances(self, said: Said, rates: Rates) -> chances.Chances:
        return chances.of_exclusion(rates["noise"], said.set_size, self.classes)

    def hidden_errors(self, labels: Labels) -> float:
        """Similar rows get similar sets, so a model can stay inside them all and still be wrong."""
        rows = labels.statements.row
        others = np.unique(rows[~self.covers(labels.statements)])
        return self.tuning.hidden_errors * (1 - len(others) / len(np.unique(rows)))


class Rules(CandidateSets):
    """A rule speaks or abstains by the input alone, so it makes its mistakes on similar rows."""

    kind = "rule"

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.origin == Origin.RULE

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": self.tuning.rule_noise}

    def overstatement(self, labels: Labels) -> float:
        """Held-out votes also reward a model that copies the rule's mistakes."""
        said, covered = labels.statements, self.covers(labels.statements)
        worth = self.tuning.rule_worth * len(np.unique(said.source[covered]))
        independent = worth + len(np.unique(said.row[~covered]))
        return max(1.0, len(np.unique(said.row)) / max(independent, 1))

    def beside_teacher(self) -> Self:
        """None is heard, since a rule's fitted reliability counts the mistakes that were copied."""
        return dataclasses.replace(self, least_reliability=np.inf)
