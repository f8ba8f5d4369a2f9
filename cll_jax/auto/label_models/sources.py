"""The label models of answers, named classes, candidate sets, rules and suggestions.

- An answer depends on the class and on who gave it, and not on why it was asked. So one model
  serves random questions, chosen ones and audits.
- A named class j has P(j | class i) = (1 − noise)·[i = j] + noise/K.
- A set of classes that are ruled out together is, with chance `noise`, a random one of its size.
  Otherwise it spares the true class.
- For a suggestion, the likelihood is that of the reaction to it. That of the suggestion itself
  would be highest for a copy of the model that made it, mistakes included.
"""

import dataclasses
from typing import Self

import numpy as np
from scipy.special import bdtr, logit

from cll_jax.auto.label_models.by_source import BySource, Observations, Rates, SourceParams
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

    def chances(self, said: Observations, rates: Rates) -> chances.Chances:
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


class Named(BySource):
    """An annotator's answer that is a class's name."""

    kind = "names"

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.origin == Origin.NAMED

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": self.tuning.named_noise}

    def chances(self, said: Observations, rates: Rates) -> chances.Chances:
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


class CandidateSets(BySource):
    """To say that a row is of one of some classes is to rule out the rest."""

    kind = "candidates"
    votes_are_sets = True

    @staticmethod
    def covers(statements: Statements) -> np.ndarray:
        return statements.origin == Origin.CANDIDATES

    def priors(self) -> dict[str, RatePrior]:
        return {"noise": self.tuning.candidates_noise}

    def chances(self, said: Observations, rates: Rates) -> chances.Chances:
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

    def chances(self, said: Observations, rates: Rates) -> chances.Chances:
        silent = said.origin == Origin.IGNORED.value
        if_class, otherwise = chances.of_reaction(said.yes, 1 - said.yes - silent, **rates)
        suggested, passed_over = chances.of_name(1 - self.trust, self.classes)
        return if_class * (1 + silent * (suggested / passed_over - 1)), otherwise

    def teaching(self) -> Self:
        """Where nobody reacted, the suggestion is all that there is to learn from."""
        return dataclasses.replace(self, trust=self.tuning.suggestion_trust)

    def first_params(self, said: Observations) -> SourceParams:
        """Starts from the belief that most of the suggestions without a reaction were right."""
        silent = np.sum(said.origin == Origin.IGNORED)
        accepted = np.sum(said.yes)
        rejected = len(said.yes) - silent - accepted
        wrong = self.tuning.silent_wrong_share * silent
        odds = np.array([(silent - wrong + 1) / (accepted + 1), (wrong + 1) / (rejected + 1)])
        prior, params = self.tuning.silence, super().first_params(said)
        params.shared[2:] = (np.log(odds) - prior.logit) / prior.shared_scale
        return params
