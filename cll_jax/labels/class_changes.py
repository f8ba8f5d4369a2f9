"""Classes change as people learn, and what was said earlier keeps its meaning.

A sheet lists the classes that there were when its questions were asked. That list says what an
answer `other` ruled out, brings in a class that was added on the page, and shows which parts a
merged class had at the time.
"""

import collections
import dataclasses
import functools
import json
import os
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted, listed, warn
from cll_jax.labels.mentions import AuditLine, Mentions, QuestionKey, object_array
from cll_jax.labels.statements import Origin
from cll_jax.labels.vocabulary import OTHER, SEPARATOR, Vocabulary
from cll_jax.tables import Table
from cll_jax.tables.cells import style_of
from cll_jax.tables.names import Header, as_text, fold, tidy

ClassMapLike: TypeAlias = Mapping[Any, Any] | pd.Series | pd.DataFrame | str | os.PathLike[str]

# These are columns of a sheet.
CLASS_LIST, KEY = "class_list", "question_key"
_MAP_COLUMNS = ("from", "to")
# A spreadsheet's cell holds no more characters.
_LONGEST_CELL = 32_767


def class_list(classes: Iterable[object]) -> str:
    """The cell that lists these classes."""
    text = json.dumps(
        [as_text(name) for name in classes if fold(name) != OTHER], ensure_ascii=False
    )
    return text if len(text) <= _LONGEST_CELL else ""


def with_class_list(sheet: pd.DataFrame, classes: Iterable[object]) -> pd.DataFrame:
    """Lists the classes on the sheet's first line, from which the others take them."""
    cells = np.full(len(sheet), None, object)
    cells[:1] = class_list(classes)
    return sheet.assign(**{CLASS_LIST: cells})


def class_lists(sheet: pd.DataFrame) -> np.ndarray | None:
    """For each line, the tuple of its classes, or None if the sheet lists none.

    A line without a list has that of the latest earlier question, however the lines are sorted.
    """
    header = Header(sheet.columns)
    column, keys = header.find(CLASS_LIST), header.find(KEY)
    if column is None or (cells := sheet[column].map(as_text).str.strip()).eq("").all():
        return None
    order = np.arange(len(sheet))
    if keys is not None and cells[cells != ""].nunique() > 1:
        order = np.argsort([QuestionKey.read(key).turn for key in sheet[keys]], kind="stable")
    codes, texts = pd.factorize(cells.mask(cells == "").iloc[order].ffill().bfill())
    lists = []
    for text in texts:
        try:
            lists.append(tuple(map(tidy, list.copy(json.loads(text)))))
        except (TypeError, ValueError):
            where = style_of(sheet).place(sheet.index[(cells == text).argmax()])
            raise InputError(
                f'The {CLASS_LIST} in {where} must be such as ["a", "b"], or else empty.'
            ) from None
    return object_array(lists)[codes[np.argsort(order)]]


def checked_new_class(name: object, vocabulary: Vocabulary) -> Hashable:
    """The name in its tidy form, if a sheet can tell it from every other answer."""
    if not isinstance(name, Hashable) or not tidy(name) or SEPARATOR in tidy(name):
        raise InputError(f"A class needs a name without {SEPARATOR}, got {name!r}.")
    if vocabulary.including([OTHER]).find(name) is not None:
        kind = "a class already" if vocabulary.including([OTHER]).has(name) else "no answer"
        raise InputError(f"{as_text(name)!r} is {kind}, so it cannot be a new class.")
    return tidy(name) if isinstance(name, str) else name


class ClassMap:
    """The present name of each class that was renamed or merged. Without a source, there is none.

    The source maps old names to new ones, or is a table or a file with the columns `from` and `to`.
    """

    def __init__(self, source: ClassMapLike | None = None) -> None:
        self._pairs = pairs = [] if source is None else _pairs(source)
        self._targets = {fold(old): new for old, new in pairs if fold(old) != fold(new)}
        self._parts = collections.defaultdict(set)
        for key, new in self._targets.items():
            self._parts[fold(new)].add(key)
        for old, new in pairs:
            if fold(self(old)) != fold(new):
                fault = f"splits {old!r} into {new!r} and {self(old)!r}. An answer about it does "
                fault += "not say which. Add a class instead"
            elif fold(old) == OTHER != fold(new):
                fault = f"turns {OTHER!r} into {new!r}, but it means none of the classes. Add "
                fault += "that class instead, and the earlier answers leave it open"
            elif fold(new) in self._targets:
                fault = f"has {new!r} as an old name and as a new one, so an answer about it "
                fault += "could mean either. Map each class straight to a name that stays"
            else:
                continue
            raise InputError(f"The class map {fault}.")

    def __bool__(self) -> bool:
        return bool(self._targets)

    def __call__(self, name: Hashable) -> Hashable:
        return self._targets.get(fold(name), name)

    @property
    def names(self) -> list[Hashable]:
        """The old names and the new ones."""
        return [name for pair in self._pairs for name in pair]

    def vocabulary(self, classes: Iterable[object]) -> Vocabulary:
        """The classes under their present names, whichever they were declared by."""
        declared = Vocabulary(classes)
        if not self:
            return declared
        names = map(self, declared.classes.tolist())
        return Vocabulary({fold(name): name for name in names}.values())

    def grown(self, vocabulary: Vocabulary, lists: Iterable[np.ndarray | None]) -> Vocabulary:
        """The classes, and those that sheets have added to them.

        A list adds nothing unless it has all the classes, so a misspelt one is still refused.
        """
        grown, needed = vocabulary, {fold(name) for name in vocabulary.classes} - {OTHER}
        for names in (each for some in lists if some is not None for each in pd.unique(some)):
            if needed <= {fold(self(name)) for name in names}:
                grown = grown.including(map(self, names))
        return grown

    def readable(self, vocabulary: Vocabulary) -> Vocabulary:
        """Every name that a label may have: the classes', their old ones, and `other`."""
        return vocabulary.including([*(old for old, _ in self._pairs), OTHER])

    def descriptions(self, texts: Mapping[Hashable, str]) -> dict[Hashable, str]:
        """The descriptions by the classes' present names. A merged class has those of its parts."""
        joined = collections.defaultdict(list)
        for name, text in texts.items():
            joined[self(name)].append(text)
        return {name: "; ".join(filter(None, parts)) for name, parts in joined.items()}

    def new_names(self, mentions: Iterable[Mentions]) -> list[Hashable]:
        """The classes into which these are mapped, even if all their labels are set aside."""
        names = (name for said in mentions for name in pd.unique(said.name)) if self else ()
        return [self(name) for name in names if fold(name) in self._targets]

    def in_use(self, mentions: Iterable[Mentions], declared: Collection[object]) -> tuple[str, ...]:
        """The classes that there were, as far as that shows without a list."""
        if not self:
            return ()
        names: set[str] = set()
        lists = [declared]
        for said in mentions:
            names.update(map(fold, pd.unique(said.name)) if said.offered is None else ())
            lists += [] if said.offered is None else pd.unique(said.offered).tolist()
        # A list that has no old name may be from after the change, and then says nothing of before.
        for each in (set(map(fold, each)) for each in lists):
            names.update(each if each & self._targets.keys() else ())
        return (*names, *(fold(old) for old, _ in self._pairs))

    def applied(self, said: Mentions, in_use: tuple[str, ...]) -> Mentions:
        """The mentions under the present names.

        A "no" to one part of a merged class leaves the other parts open. So it is set aside, unless
        its source has ruled out all of them. Random "not" labels are refused instead: those that
        were left would spare the merged class, and so favour it.
        """
        if not (self and len(said.row)):
            return said
        for_each = functools.partial(np.broadcast_to, shape=said.row.shape)
        codes, names = pd.factorize(said.name)
        renamed = object_array(map(self, names))
        versions, lists = for_each(0), [in_use]
        if said.offered is not None:
            versions, lists = pd.factorize(said.offered)
        known = [set(map(fold, each)) for each in lists]
        parts = np.array([[len(self._parts_of(new, then)) for new in renamed] for then in known])
        frame = pd.DataFrame(
            {
                "row": said.row,
                "source": said.source,
                "old": pd.factorize(object_array(map(fold, names)))[0][codes],
                "new": pd.factorize(object_array(map(fold, renamed)))[0][codes],
                "parts": parts[versions, codes],
            }
        )
        origin = for_each(said.origin)
        nos = frame[~for_each(said.yes) & (origin != Origin.IGNORED) & (frame["parts"] > 1)]
        of_class = nos.groupby(["row", "source", "new"])["old"]
        is_partial = of_class.transform("nunique") < nos["parts"]
        is_repeat = of_class.transform("first") != nos["old"]
        if is_partial.any():
            merged = listed(pd.unique(renamed[codes[nos.index[is_partial]]]))
            count = counted(int(is_partial.sum()), "label")
            if (origin[nos.index[is_partial]] == Origin.GIVEN).any():
                raise InputError(
                    f'The class map merges {merged}, but a "not" label rules out only one part, '
                    "and would then say more than it meant. Fit without the merge, and add up the "
                    "parts' probabilities."
                )
            warn(f"Set aside {count} that rule out only a part of a merged class: {merged}.")

        changes: dict[str, Any] = {"name": renamed[codes]}
        if said.offered is not None:
            changes["offered"] = object_array(map(self._whole_classes, known))[versions]
        if (frame["parts"] > 1).any() and (origin == Origin.ASKED).any():
            # A merged class was asked about more often than the others, so it measures nothing.
            changes["origin"] = np.where(origin == Origin.ASKED, Origin.CHOSEN, origin)
        kept = np.delete(frame.index, nos.index[is_partial | is_repeat])
        return dataclasses.replace(said, **changes).take(np.asarray(kept))

    def audit(self, line: AuditLine, in_use: tuple[str, ...]) -> AuditLine:
        """The audit under the present name. A "no" to a part of that class leaves it open."""
        name = self(line.name)
        is_part = fold(line.name) in self._targets or line.key.model == ""
        is_open = not line.yes and is_part and len(self._parts_of(name, set(in_use))) > 1
        return line._replace(name=name, is_skipped=line.is_skipped or is_open)

    def _parts_of(self, name: Hashable, then: set[str]) -> set[str]:
        """The folded names that made up a present class, at a time when `then` were the classes."""
        old, own = self._parts.get(fold(name), set()), {fold(name)} & (then | {OTHER})
        return own if own and not old & then else old | own

    def _whole_classes(self, then: set[str]) -> tuple[Hashable, ...]:
        """The present classes of which every part was among `then`."""
        return tuple(new for new in map(self, sorted(then)) if self._parts_of(new, then) <= then)


def _pairs(source: ClassMapLike) -> list[tuple[Hashable, Hashable]]:
    if isinstance(source, str | os.PathLike):
        source = Table(source, _MAP_COLUMNS).read()
    if isinstance(source, Mapping | pd.Series):
        source = pd.DataFrame(list(source.items()), columns=list(_MAP_COLUMNS), dtype=object)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            "class_map must be a mapping from old names to new ones, a DataFrame or a file, got "
            f"{type(source).__name__}."
        )
    style, pairs = style_of(source), []
    old, new = Header(source.columns, style.source or "class_map").require(_MAP_COLUMNS)
    for index, *names in zip(source.index, source[old].tolist(), source[new].tolist(), strict=True):
        if not all(isinstance(n, Hashable) and tidy(n) for n in names) or SEPARATOR in tidy(
            names[1]
        ):
            raise InputError(
                f"The class map needs one old name and one new name in {style.place(index)}. To "
                f"give a class up, map it to {OTHER}."
            )
        first, second = (tidy(n) if style.source or isinstance(n, str) else n for n in names)
        pairs.append((first, second))
    return pairs
