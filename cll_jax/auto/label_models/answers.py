"""Answers to "is it this class?", in which both "yes" and "no" can be wrong.

An answer depends on the class and on who gave it, and not on why it was asked. So one model serves
random questions, chosen ones and audits.
"""

import dataclasses

import numpy as np
from scipy.special import logit

from cll_jax.auto.label_models.by_source import BySource, Rates, Said
from cll_jax.auto.label_models.named import implied_by_a_name
from cll_jax.auto.tuning import RatePrior
from cll_jax.labels.statements import Origin, Statements
from cll_jax.maths import chances


class Answers(BySource):
    """P("no" | it is the class) = miss, and P("yes" | it is not) = false_yes."""

    kind = "answers"

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        asked = np.isin(statements.origin, (Origin.ASKED, Origin.CHOSEN, Origin.AUDIT))
        return asked & ~implied_by_a_name(statements)

    def priors(self) -> dict[str, RatePrior]:
        false_yes = self.tuning.false_yes
        at_most = float(logit(self.tuning.false_yeses_per_true / self.classes))
        return {
            "miss": self.tuning.miss,
            "false_yes": dataclasses.replace(false_yes, logit=min(false_yes.logit, at_most)),
        }

    def chances(self, said: Said, rates: Rates) -> chances.Chances:
        return chances.of_answer(said.yes, **rates)

    @staticmethod
    def reliability(rates: Rates) -> np.ndarray:
        return 1 - rates["miss"] - rates["false_yes"]
