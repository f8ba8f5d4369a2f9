"""Answers to "is it this class?", in which both "yes" and "no" can be wrong.

An answer depends on the class and on who gave it, and not on why it was asked. So one model serves
random questions, chosen ones and audits.
"""

import dataclasses

import numpy as np
from scipy.special import bdtr, logit

from cll_jax.auto.label_models.by_source import BySource, Rates, Said
from cll_jax.auto.label_models.contract import SourceRates
from cll_jax.auto.tuning import RatePrior
from cll_jax.labels.statements import Labels, Origin, Statements
from cll_jax.maths import chances

# An annotator is judged idle from at least so many answers, so large a share of which are alike.
_FEWEST_ANSWERS, _HABIT = 20, 0.99
# Others must dispute this share of the "yes" answers, or this over K of the "no". Even someone who
# tosses a coin disputes only half.
_DISPUTED, _FEWEST_DISPUTED = 0.6, 5


class Answers(BySource):
    """P("no" | it is the class) = miss, and P("yes" | it is not) = false_yes."""

    kind = "answers"

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return np.isin(statements.origin, (Origin.ASKED, Origin.CHOSEN, Origin.AUDIT))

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


def without_idle_annotators(labels: Labels) -> tuple[Labels, list[SourceRates]]:
    """Leaves out those who give one answer whatever the row, and whom the others contradict.

    Several such agree perfectly, so a fit would believe them and blame the careful ones. Also gives
    rates for them, under which their answers say nothing.
    """
    said, size = labels.statements, len(labels.classes)
    is_name = said.origin == Origin.NAMED
    spoken = np.flatnonzero(Answers.covers(said) | is_name)
    own = [spoken[said.source[spoken] == source] for source in np.unique(said.source[spoken])]
    habitual = [at for at in own if _is_habit(said.where(at), size)]
    if not habitual:
        return labels, []
    others = said.where(np.setdiff1d(spoken, np.concatenate(habitual)))
    votes = np.zeros((len(labels), size), np.float32)
    # A "yes" also speaks against the row's other classes.
    np.add.at(votes, others.row[others.yes], -1)
    np.add.at(votes, (others.row, others.label), np.where(others.yes, 2, -1))
    is_heard, rates = np.ones(len(said.row), bool), []
    for at in habitual:
        its = said.where(at)
        opinion = np.sign(votes[its.row, its.label])
        disputed = np.sum(opinion == np.where(its.yes, -1, 1))
        allowed = _DISPUTED * np.sum((opinion != 0) * np.where(its.yes, 1, 1 / size))
        if disputed >= max(allowed, _FEWEST_DISPUTED):
            is_heard[at], name = False, labels.sources[its.source[0]]
            rates.append(SourceRates(name, "answers", len(at), {"miss": 0.5, "false_yes": 0.5}, 0))
            if named := int(is_name[at].sum()):
                rates.append(SourceRates(name, "names", named, {"noise": 1.0}, 0))
    return dataclasses.replace(labels, statements=said.where(is_heard)), rates


def _is_habit(said: Statements, classes: int) -> bool:
    """Whether someone always names one class, or says "yes" always or far too seldom."""
    names = said.label[said.origin == Origin.NAMED]
    if len(names) >= _FEWEST_ANSWERS:
        return bool(np.bincount(names).max() >= _HABIT * len(names))
    count, yeses = len(said.yes), int(said.yes.sum())
    is_never = yeses <= (1 - _HABIT) * count and bdtr(yeses, count, 0.5 / classes) < 1 - _HABIT
    return count >= _FEWEST_ANSWERS and bool(yeses >= _HABIT * count or is_never)
