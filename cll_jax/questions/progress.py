"""How far a labelling job has come."""

import dataclasses
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Self

import numpy as np

from cll_jax._base.notices import counted, listed
from cll_jax.classifier.figures import Estimate
from cll_jax.classifier.intervals import Audited
from cll_jax.labels.statements import Labels
from cll_jax.labels.vocabulary import OTHER
from cll_jax.tables.names import fold


@dataclasses.dataclass(frozen=True)
class Progress:
    """How far a labelling job has come. As text, it says so in a few sentences.

    Attributes:
        answers: How many questions have been answered.
        accuracy: What the audits show, as `value`, `low` and `high` of a 95% interval, or None with
            too few. It is the classifier's, if that was last audited, and otherwise the quick
            model's by its latest audits. That trails the model, which has learned since.
        audits: How many audits that rests on.
        earlier_accuracy: The same for the audits just before those.
        missing_classes: The classes that no row has been found to have.
        stalled: Whether the latest quarter of the answers improved the predictions by less than
            half a point, as the model judged at its last fit.
        precision: For each class of the latest focus, what the audits show, if they are enough.
    """

    answers: int
    accuracy: Estimate | None
    audits: int
    earlier_accuracy: Estimate | None
    missing_classes: tuple[Hashable, ...]
    stalled: bool
    precision: Mapping[Hashable, Estimate] = dataclasses.field(default_factory=dict, hash=False)

    @classmethod
    def of(
        cls,
        labels: Labels,
        answers: int,
        stalled: bool,
        audit: Callable[..., Audited | None],
        focus: Sequence[int] = (),
    ) -> Self:
        """The progress that these labels show. `audit` is `audit_interval` for their model."""
        now, before = audit(), audit(earlier=True)
        accuracy, audits = (now.accuracy, now.answers) if now else (None, 0)
        missing = tuple(
            n for n in np.delete(labels.classes, _found(labels)).tolist() if fold(n) != OTHER
        )
        names, earlier = labels.classes.tolist(), before.accuracy if before else None
        precision = {names[k]: found.accuracy for k in focus if (found := audit(of_class=k))}
        return cls(answers, accuracy, audits, earlier, missing, stalled, precision)

    def __str__(self) -> str:
        lines = [f"{counted(self.answers, 'answer')} so far."]
        if now := self.accuracy:
            lines.append(f"Accuracy in the latest {self.audits:,} audits: {now.in_brief}.")
        if before := self.earlier_accuracy:
            lines.append(f"In the audits before those: {before.in_brief}.")
        lines += [f"Precision of {name}: {each.in_brief}." for name, each in self.precision.items()]
        if self.missing_classes:
            lines.append(f"No row has been found yet for {listed(self.missing_classes)}.")
        if self.stalled:
            lines.append("The latest answers hardly improved the model, so more may not help.")
        return "\n".join(lines)


def _found(labels: Labels) -> np.ndarray:
    """The classes that some row is said to have, or is left with once the others are ruled out."""
    said, others = labels.statements, len(labels.classes) - 1
    has_many = np.bincount(said.row[~said.yes], minlength=len(labels)) >= others
    ruled_out = labels.select(has_many).counts > 0
    return np.concatenate([said.label[said.yes], ruled_out[ruled_out.sum(1) == others].argmin(1)])
