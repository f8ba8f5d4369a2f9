"""The ask-and-tell interface: it gives out questions, and learns from their answers."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax._base.limits import check_limit
from cll_jax._base.notices import OnProgress, counted, listed, quietly, warn
from cll_jax.classifier.estimator import ComplementaryClassifier
from cll_jax.classifier.fitted import Inputs
from cll_jax.classifier.intervals import Audited, all_audits, audit_interval
from cll_jax.inputs.column_kinds import ColumnKinds, Names, header_of
from cll_jax.inputs.columns import Column
from cll_jax.inputs.encoders.choice import EncoderNames
from cll_jax.inputs.encoders.devices import leave_room_for_encoders
from cll_jax.inputs.preprocessing import as_inputs
from cll_jax.labels import sheets
from cll_jax.labels.arrays import as_labels
from cll_jax.labels.class_changes import ClassMap, ClassMapLike, checked_new_class, with_class_list
from cll_jax.labels.descriptions import DescriptionsLike, class_texts, read_descriptions
from cll_jax.labels.groups import check_copies
from cll_jax.labels.ids import check_present, find_id_column, id_keys
from cll_jax.labels.mentions import with_other_if_given
from cll_jax.labels.reader import SheetSource
from cll_jax.labels.reading import read_labels
from cll_jax.labels.statements import Labels
from cll_jax.labels.vocabulary import Vocabulary
from cll_jax.questions.making import add_shown_columns, with_fingerprints
from cll_jax.questions.pool import Pool
from cll_jax.questions.progress import Progress
from cll_jax.questions.record import AnswerLog, read_lines
from cll_jax.questions.rounds import AUDIT, CHOICES, INFORMATIVE, RANDOM, Round, Snapshot
from cll_jax.tables.names import as_text, suggestion, tidy

_UNPICKLED = ("_recording", "_fitting", "_progress")


class Questioner:
    """Chooses the yes/no questions whose answers will teach a classifier most.

    Call `ask` and `tell` in turn, and then fit a `ComplementaryClassifier` to `labels`. A quick
    model of its own picks rows that are typical and in doubt, and asks about their likeliest
    classes. Texts and pictures are embedded when it is first fitted. Several threads may call it.

    Args:
        X: The n rows, in any form that `ComplementaryClassifier.fit` takes.
        classes: All the classes. The default is those of `labels`, or else of `classifier`.
        labels: What is known already, from `read_labels`. Give sheets to `tell` instead, which
            keeps their order and their skips. A row of weight 0 is never asked about.
        classifier: A fitted classifier, whose predictions an audit asks about. They are also a
            first guess for informative questions.
        id_column: The column that names each row. The default is a column named `id`, and without
            one the ids are "row-1" and so on.
        show: A column, or a list of columns, to copy to the sheets for whoever answers.
        class_descriptions: A text for each class, as for the classifier. The default is its name.
        class_map: The new names of classes that were renamed or merged, as for `read_labels`. It
            applies to `classes`, their descriptions, and the sheets given to `tell`.
        image_column: The columns that hold the names of pictures' files, as for the classifier.
        text_column: The columns that hold free text.
        encoder: What embeds those.
        numbers: The columns to read as numbers.
        categories: The columns to read as categories.
        ignore: The columns to leave out.
        random_state: Decides the random questions, the audits and near ties.
        on_embedding: Is called with the share of a stage of embedding that is done, and its name.

    Attributes:
        table (pd.DataFrame): `X` if that is a table, and otherwise a table without columns.
        ids (np.ndarray): The `[n]` ids, as the sheets have them.

    Examples:
        >>> import numpy as np
        >>> import cll_jax
        >>> truth = np.repeat(["low", "middle", "high"], 40)
        >>> x = np.repeat([0, 5, 10], 40)[:, None] + np.random.default_rng(0).random((120, 1))
        >>> questioner = cll_jax.Questioner(x, ["low", "middle", "high"])
        >>> for _ in range(3):
        ...     sheet = questioner.ask(6)
        ...     sheet["answer"] = sheet["class"] == truth[sheet.index]
        ...     questioner.tell(sheet)
        >>> print(questioner.progress)
        18 answers so far.
        >>> bool((questioner.predict() == truth).all())
        True
    """

    def __init__(
        self,
        X: Inputs,
        classes: Iterable[Hashable] | None = None,
        labels: Labels | None = None,
        *,
        classifier: ComplementaryClassifier | None = None,
        id_column: Hashable | None = None,
        show: str | Iterable[Hashable] = (),
        class_descriptions: DescriptionsLike | None = None,
        class_map: ClassMapLike | None = None,
        image_column: Names = None,
        text_column: Names = None,
        encoder: EncoderNames = None,
        numbers: Names = None,
        categories: Names = None,
        ignore: Names = None,
        random_state: int = 0,
        on_embedding: OnProgress | None = None,
    ) -> None:
        leave_room_for_encoders()
        x, renamed = as_inputs(X), ClassMap(class_map)
        descriptions = renamed.descriptions(read_descriptions(class_descriptions))
        check_limit("rows", x.shape[0])
        if x.shape[0] < 2:
            raise InputError("Choosing questions needs at least 2 rows.")
        table = x if isinstance(x, pd.DataFrame) else pd.DataFrame(index=range(x.shape[0]))
        id_column = find_id_column(header_of(table), id_column)
        if classes is None and labels is None:
            classes = list(descriptions) or getattr(classifier, "classes_", None)
        if classes is not None:
            classes = renamed.vocabulary(classes).classes
        labels = _first_labels(table, classes, labels, id_column)
        if classifier is not None:
            labels = _with_classes_of(classifier, labels)
        kinds = ColumnKinds(
            numbers=numbers,
            categories=categories,
            ignore=ignore,
            image_column=image_column,
            text_column=text_column,
        )
        texts = class_texts(labels.classes, descriptions)
        shown = header_of(table).require([show] if isinstance(show, str) else show)
        on_embedding = on_embedding or quietly
        self._pool = pool = Pool(
            x, labels, id_column, kinds, encoder, texts, shown, classifier, on_embedding, renamed
        )
        # Any further class came with an answer, and goes again if that is taken back.
        self._declared = len(labels.classes)
        self._focus: tuple[int, ...] = ()
        self.table, self.ids = table, pool.index.ids
        check_present(id_keys(self.ids), table)
        is_sheet = sheets.class_column(header_of(table)) in labels.columns
        check_copies(
            labels.inputs(table),
            self.ids,
            pool.answered_row,
            np.flatnonzero(labels.weights),
            is_sheet,
        )
        self._seed = checks.SEED("random_state", random_state)
        self._record = AnswerLog()
        self._fit: Snapshot | None = None
        # Whether `progress` measures the classifier, and not the quick model.
        self._audits_classifier = classifier is not None
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _UNPICKLED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        # Fitting has a lock of its own, so that nothing else waits for it.
        self._recording, self._fitting = threading.RLock(), threading.Lock()
        self._progress: tuple[object, Progress] | None = None

    def ask(
        self, n: int, choose: str = INFORMATIVE, *, focus: Names = None, refit: bool = True
    ) -> pd.DataFrame:
        """Gives out questions. None is about a row that still has one pending.

        Args:
            n: How many. There are fewer if no more are worth asking.
            choose: "informative" picks what teaches most, and mixes in a few audits. "audit" asks
                random rows about their predicted class. "random" asks them about random classes.
                Only "audit" comes back to a row that was skipped, or to its copies.
            focus: A class, or a list of classes, to spend the questions on. Audits then ask only
                about rows that are predicted as those, and measure their precision.
            refit: Whether to learn from the latest answers first. Without that a question takes
                milliseconds, and new answers count only for their own rows.

        Returns:
            A sheet with the columns `id`, `class`, an empty `answer`, `chosen`, those of `show`,
            `question_key`, `class_list` and, for a table, `fingerprint`. Its index holds the rows'
            positions in `X`.

        Examples:
            >>> import cll_jax
            >>> questioner = cll_jax.Questioner([[0.1], [0.2], [0.9]], ["low", "high"])
            >>> questioner.ask(1, choose="random").columns.tolist()
            ['id', 'class', 'answer', 'chosen', 'question_key', 'class_list']
        """
        count, choose = checks.COUNT("n", n), checks.choice(CHOICES)("choose", choose)
        focused = self._focused(focus, choose)
        uses_fit = choose == INFORMATIVE or (choose == AUDIT and self._pool.classifier is None)
        fit = self._fitted(refit) if uses_fit else None
        with self._recording:
            classes, picks = self.classes, Round(self._pool, self._record, self._seed, focused)
            fit = fit and fit.with_classes(classes)
            if choose == RANDOM:
                asked = picks.random(count)
            elif choose == AUDIT:
                asked = picks.audit(count, fit)
            else:
                assert fit is not None
                asked = picks.informative(count, fit)
            self._record = self._record.given({question: key for question, _, key in asked})
            self._measure_for(choose, focused)
        rows, labels = np.array([each.question for each in asked], int).reshape(-1, 2).T
        if choose == AUDIT and fit is None:
            self._check_rows_are_known(rows)
        sheet = pd.DataFrame(
            {"id": self.ids[rows], "class": classes[labels], "answer": None}, index=rows
        )
        sheet[sheets.CHOSEN] = [each.chosen for each in asked]
        sheet = add_shown_columns(sheet, self.table, self._pool.shown, rows)
        sheet[sheets.KEY] = [str(each.key) for each in asked]
        return with_class_list(with_fingerprints(sheet, self._pool.fingerprints, rows), classes)

    def tell(self, answers: SheetSource) -> None:
        """Takes a sheet of answers, whether or not `ask` made it. Nothing is refitted yet.

        Args:
            answers: A DataFrame or a file, as for `read_labels`. An answer is yes, no, the right
                class, or `other` for none of them. After "skip" the row is left alone. A question
                whose answer is empty may be given out again. A line told before counts once.

        Examples:
            >>> import pandas as pd
            >>> import cll_jax
            >>> questioner = cll_jax.Questioner([[0.1], [0.2], [0.9]], ["low", "high"])
            >>> questioner.tell(pd.DataFrame({"id": ["row-3"], "class": "low", "answer": "high"}))
            >>> questioner.progress.missing_classes
            ('low',)
        """
        with self._recording:
            lines, classes = read_lines(answers, self._pool)
            self._adopt(self._record.told(lines), classes)

    def add_class(self, name: Hashable, description: str = "") -> None:
        """Adds a class. A "no" stays a "no", and an earlier `other` may now be this class.

        Args:
            name: Its name, which later sheets list.
            description: A text for it, as in `class_descriptions`. The default is its name.

        Examples:
            >>> import cll_jax
            >>> questioner = cll_jax.Questioner([[0.1], [0.5], [0.9]], ["low", "high"])
            >>> questioner.tell(questioner.ask(1, choose="random").assign(answer="other"))
            >>> questioner.add_class("middle")
            >>> questioner.classes.tolist(), (questioner.labels.counts.sum(0) > 0).tolist()
            (['low', 'high', 'other', 'middle'], [True, True, False, False])
        """
        with self._recording:
            vocabulary = Vocabulary(self.classes)
            name = checked_new_class(name, self._pool.class_map.readable(vocabulary))
            self._declared = len(self.classes) + 1
            pool = self._pool.with_classes(vocabulary.including([name]).classes)
            pool.texts[-1] = tidy(description) or pool.texts[-1]
            self._pool = pool

    def unnamed_group(self, *, refit: bool = True) -> np.ndarray:
        """Finds rows that were answered `other` and are as alike as a class's. See `add_class`.

        Args:
            refit: Whether to learn from the latest answers first.

        Returns:
            The positions of a few rows of the largest such group, or none.

        Examples:
            >>> import cll_jax
            >>> cll_jax.Questioner([[0.1], [0.2], [0.9]], ["low", "high"]).unnamed_group().tolist()
            []
        """
        return self._fitted(refit).unnamed_group

    def forget(self, answers: SheetSource) -> None:
        """Takes back answers or skips. Their questions are pending again.

        Args:
            answers: A sheet. Each line undoes the latest answer that has its id, its class and,
                if it names one, its annotator.

        Examples:
            >>> import cll_jax
            >>> questioner = cll_jax.Questioner([[0.1], [0.2], [0.9]], ["low", "high"])
            >>> sheet = questioner.ask(2, choose="random").assign(answer="no")
            >>> questioner.tell(sheet)
            >>> questioner.forget(sheet.tail(1))
            >>> questioner.progress.answers
            1
        """
        with self._recording:
            (lines, _), record = read_lines(answers, self._pool), self._record
            for line in lines:
                if (rest := record.without(line)) is None:
                    row_id = as_text(self.ids[line.question[0]])
                    raise InputError(f"There is no such answer about {row_id!r} to take back.")
                record = rest
            self._adopt(record, self.classes)

    def release(self, questions: SheetSource) -> None:
        """Lets pending questions that nobody will answer be given out again.

        Args:
            questions: Lines of a sheet that `ask` made.

        Examples:
            >>> import cll_jax
            >>> questioner = cll_jax.Questioner([[0.1], [0.2], [0.9]], ["low", "high"])
            >>> sheet = questioner.ask(3, choose="random")
            >>> questioner.release(sheet.head(1))
            >>> len(questioner.ask(1, choose="random"))
            1
        """
        lines, _ = read_lines(questions, self._pool)
        self._change(lambda record: record.released(lines))

    def refit(self) -> None:
        """Learns from the answers, if any is new. Meanwhile other threads can ask and tell.

        Examples:
            >>> import cll_jax
            >>> questioner = cll_jax.Questioner([[0.1], [0.2], [0.9]], ["low", "high"])
            >>> questioner.refit()
            >>> len(questioner.ask(1, refit=False))
            1
        """
        self._fitted(refit=True)

    def predict(self) -> np.ndarray:
        """Gives each row's likeliest class, by the quick model and the row's own labels.

        Returns:
            `[n]` members of `classes`.

        Examples:
            >>> import cll_jax
            >>> x = [[0.1], [0.2], [0.8], [0.9]]
            >>> labels = cll_jax.read_labels(x, known=["low", None, None, "high"])
            >>> cll_jax.Questioner(x, labels=labels).predict().tolist()
            ['low', 'low', 'high', 'high']
        """
        fit, labels = self._fitted(refit=True), self.labels
        beliefs = fit.with_classes(labels.classes).beliefs
        return labels.classes[(beliefs.log_p + beliefs.evidence(labels)).argmax(1)]

    @property
    def classes(self) -> np.ndarray:
        """The `[K]` classes. `other` joins them as soon as someone gives it."""
        return self._pool.labels.classes

    @property
    def descriptions(self) -> list[str]:
        """The text of each class."""
        return self._pool.texts

    @property
    def labels(self) -> Labels:
        """All the labels so far, for `ComplementaryClassifier.fit`."""
        with self._recording:
            return self._record.labels(self._pool.labels)

    @property
    def progress(self) -> Progress:
        """The count of `answers`, the audited `accuracy`, the `missing_classes`, and `stalled`."""
        with self._recording:
            record, pool, fit, focus = self._record, self._pool, self._fit, self._focus
        measured = self._audits_classifier, focus, pool
        state = record.lines, record.passed_over, fit and fit.lines, measured
        if self._progress is None or self._progress[0] != state:
            labels, stalled = record.labels(pool.labels), fit is not None and fit.stalled
            audit = self._audit(labels)
            self._progress = state, Progress.of(labels, record.answers, stalled, audit, focus)
        return self._progress[1]

    @property
    def columns(self) -> tuple[Column, ...]:
        """How each column was read, as in the classifier's `columns_`."""
        return self._pool.prepared[0].columns

    def _fitted(self, refit: bool) -> Snapshot:
        if self._fit is not None and not refit:
            return self._fit
        with self._fitting:
            with self._recording:
                record, pool, fit = self._record, self._pool, self._fit
            if fit is None or fit.lines != record.lines or fit.classes is not pool.labels.classes:
                self._fit = Snapshot.of(pool, record)
            assert self._fit is not None
            return self._fit

    def _predict_from(self, labels: Labels) -> np.ndarray:
        """The classes that the quick model would give if it had these labels instead."""
        return self.classes[self._pool.model.fit(labels).log_p.argmax(1)]

    def _change(
        self, change: Callable[[AnswerLog], AnswerLog], classes: np.ndarray | None = None
    ) -> None:
        with self._recording:
            self._adopt(change(self._record), self.classes if classes is None else classes)

    def _adopt(self, record: AnswerLog, classes: np.ndarray) -> None:
        """Takes the record, with as many of the classes as it needs. The caller holds the lock."""
        size = max([self._declared, *(line.needs for line in record.lines)])
        if size < len(classes):
            record = record.within(size)
        self._record, self._pool = record, self._pool.with_classes(classes[:size])

    def _focused(self, focus: Names, choose: str) -> tuple[int, ...]:
        """The indices of the classes in focus."""
        vocabulary = Vocabulary(self.classes)
        is_list = isinstance(focus, Iterable) and not isinstance(focus, str)
        names: list[Any] = [*focus] if is_list else [] if focus is None else [focus]  # type: ignore[misc]
        if names and choose == RANDOM:
            raise InputError("Random questions have no focus. Choose informative ones or audits.")
        for name in names:
            if not vocabulary.has(self._pool.class_map(name)):
                raise InputError(
                    f"The focus {name!r} is not one of the classes: {listed(self.classes)}."
                    f"{suggestion(name, self.classes)}"
                )
        return tuple(sorted({vocabulary.index(self._pool.class_map(name)) for name in names}))

    def _measure_for(self, choose: str, focus: tuple[int, ...]) -> None:
        if choose != RANDOM:
            self._focus = focus
            self._audits_classifier = choose == AUDIT and self._pool.classifier is not None

    def _audit(self, labels: Labels) -> Callable[..., Audited | None]:
        """`audit_interval` with the arguments that `evaluate` or `fit` will give it."""
        pool, audits, predictions = self._pool, all_audits(labels), np.full(len(labels), -1)
        if not len(audits.row):
            return functools.partial(audit_interval, labels, "")
        if pool.classifier is not None and self._audits_classifier:
            rows, fitted = np.unique(audits.row), pool.classifier._fitted
            probabilities, labels = pool.classify(rows, labels)
            predictions[rows] = np.where(probabilities.any(1), probabilities.argmax(1), -1)
            return functools.partial(
                audit_interval, labels, fitted.mark, fitted.noise, predictions=predictions
            )
        noise = None
        if fit := self._fitted(refit=False) if (audits.model == "").any() else self._fit:
            labels = dataclasses.replace(labels, groups=pool.grouped.groups)
            predictions, noise = fit.beliefs.held_out, fit.beliefs.noise
        return functools.partial(
            audit_interval, labels, pool.quick_mark, noise, predictions=predictions
        )

    def _check_rows_are_known(self, rows: np.ndarray) -> None:
        classifier, seen = self._pool.classifier, np.intersect1d(rows, self.labels.labelled_rows)
        if classifier is not None and classifier._fitted.taught is None and len(seen):
            warn(
                f"The audit has {counted(len(seen), 'row')} with earlier labels, and the model is "
                "from a release that did not record its training rows. Fit it again, or audit new "
                "rows."
            )


def _first_labels(
    table: pd.DataFrame,
    classes: Iterable[Hashable] | None,
    labels: Labels | None,
    id_column: Hashable | None,
) -> Labels:
    """The labels before any question. The id column is no input, as it will be none for `fit`."""
    if labels is None:
        if classes is None:
            raise InputError("Give all the classes (classes=, or --classes).")
        labels = read_labels(table, classes=classes, id_column=id_column)
    elif isinstance(labels, Labels):
        labels = as_labels(len(table), labels, classes=classes)
    else:
        raise InputError(f"labels must come from read_labels, got {type(labels).__name__}.")
    if id_column is None or id_column in labels.columns:
        return labels
    return dataclasses.replace(labels, columns=(*labels.columns, id_column))


def _with_classes_of(classifier: ComplementaryClassifier, labels: Labels) -> Labels:
    """The labels, with the classifier's `other`. They must have all of its further classes."""
    if not hasattr(classifier, "classes_"):
        raise InputError("classifier must be a ComplementaryClassifier that has been fitted.")
    vocabulary = with_other_if_given(Vocabulary(labels.classes), [classifier.classes_])
    if not all(map(vocabulary.has, classifier.classes_)):
        raise InputError(
            f"The model's classes are {listed(classifier.classes_)}, but the questions' are "
            f"{listed(labels.classes)}."
        )
    return dataclasses.replace(labels, classes=vocabulary.classes)
