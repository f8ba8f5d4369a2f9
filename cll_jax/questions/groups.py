"""Finding a class that was left off the list, among the rows that were answered `other`."""

import numpy as np

from cll_jax.labels.statements import Labels, Origin
from cll_jax.labels.vocabulary import other_index
from cll_jax.questions.quick_model import QuickFit, QuickModel

# So many answered rows show how alike those of one class are, and so many strays are compared.
_MOST_ROWS = 1000


def unnamed_group(model: QuickModel, beliefs: QuickFit, labels: Labels) -> np.ndarray:
    """A few typical rows of the largest group that looks like a class, or none.

    Its answered rows must be as alike as those of a listed class are, and enough rows must lie
    around them.
    """
    other, tuning, features = other_index(labels.classes), model.tuning, model.space.features
    if other < 0:
        return np.arange(0)
    said, known = labels.statements, labels.known
    is_other = (beliefs.log_p + beliefs.evidence(labels)).argmax(1) == other
    # An `other` from before a class was added only rules out the rest.
    answered = np.union1d(
        np.flatnonzero(known == other), said.row[said.origin == Origin.CANDIDATES]
    )
    strays = answered[is_other[answered]][-_MOST_ROWS:]
    if labels.groups is not None:
        strays = strays[np.unique(labels.groups[strays], return_index=True)[1]]
    listed = np.flatnonzero((known >= 0) & (known != other))[:_MOST_ROWS]
    pairs = np.triu(known[listed, None] == known[listed], 1)
    if not (len(strays) and pairs.any()):
        return np.arange(0)
    usual = np.quantile((features[listed] @ features[listed].T)[pairs], tuning.group_likeness)
    likeness = features[strays] @ features[strays].T
    is_member = likeness >= usual
    sizes = np.count_nonzero(features[is_other] @ features[strays].T >= usual, axis=0)
    is_group = (is_member.sum(1) >= tuning.group_answers) & (
        sizes >= tuning.least_group_share * len(labels)
    )
    if not is_group.any():
        return np.arange(0)
    members = np.flatnonzero(is_member[np.argmax(sizes * is_group)])
    typical = members[np.argsort(-likeness[np.ix_(members, members)].sum(1), kind="stable")]
    return strays[typical[: tuning.group_shown]]
