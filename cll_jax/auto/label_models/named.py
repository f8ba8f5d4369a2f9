"""Statements that name the row's class: P(j | class i) = (1 − noise)·[i = j] + noise/K."""

import numpy as np

from cll_jax.auto.label_models.by_source import BySource, Rates, Said
from cll_jax.auto.tuning import RatePrior
from cll_jax.labels.statements import Origin, Statements
from cll_jax.maths import chances


class Named(BySource):
    """An annotator's answer that is a class's name."""

    kind = "names"

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.origin == Origin.NAMED

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": self.tuning.named_noise}

    def chances(self, said: Said, rates: Rates) -> chances.Chances:
        return chances.of_name(rates["noise"], self.classes)


class Known(Named):
    """A column of true classes, which is expected to hold fewer slips."""

    kind = "known"

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.yes & (statements.origin == Origin.GIVEN)

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": self.tuning.known_noise}


class Certain(Named):
    """Classes that the user vouches for, so that nothing is fitted."""

    kind = "certain"

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.origin == Origin.CERTAIN

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": RatePrior(-np.inf, 0.0, 0.0)}


def implied_by_a_name(statements: Statements) -> np.ndarray:
    """[m], whether the source has also named the row's class, so that a yes or no adds nothing."""
    speaker = statements.row.astype(np.int64) << 32 | statements.source
    return np.isin(speaker, speaker[Named.covers(statements)])
