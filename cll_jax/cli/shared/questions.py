"""What `ask` and `label` do with the flags of `usage.add_questioner_flags`."""

import collections
import dataclasses
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.notices import OnProgress, quietly
from cll_jax.classifier.estimator import ComplementaryClassifier, load
from cll_jax.cli.shared import own_data, runtime
from cll_jax.cli.shared.flags import READING_FLAGS, Values, audit_flags, command_line
from cll_jax.inputs.column_guessing import fit_column, suggested_flag
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.labels.ids import find_id_column
from cll_jax.labels.reading import read_labels
from cll_jax.questions.questioner import Questioner
from cll_jax.tables import Table
from cll_jax.tables.cells import style_of

COLUMN_FLAGS = tuple(field.name for field in dataclasses.fields(ColumnKinds))
_EMBEDDING_FLAGS = ("image_column", "text_column")


class OpenQuestions(NamedTuple):
    """A labelling job as the flags describe it.

    Attributes:
        table: DATA.
        questioner: It has been told every sheet of --answers.
        values: The flags, with the classes and the columns that were left to be found.
    """

    table: Table
    questioner: Questioner
    values: Values


def open_job(values: Values, on_embedding: OnProgress = quietly) -> OpenQuestions:
    """Reads DATA and its labels. Nothing is embedded until the questioner needs it."""
    runtime.start_jax()
    classifier = None
    if values["model_file"]:
        classifier = load(
            values["model_file"], values["model"], values["encoder"] or None, values["method"]
        )
    embedded = [column for flag in _EMBEDDING_FLAGS for column in values[flag] or ()]
    expected = [*own_data.label_columns(values), *embedded, *(values["show"] or ())]
    table = own_data.open_table(values, expected)
    frame = table.read()

    classes = own_data.declared_classes(values) or (classifier and classifier.classes_.tolist())
    if not (classes or own_data.has_labels(values)):
        own_data.required(values, "classes", "a,b,c")
    arguments = own_data.label_arguments(values)
    everything = read_labels(frame, classes=classes, **arguments)
    # The sheets go to the questioner itself, which keeps their order and their skips.
    sheets = arguments.pop("answers", [])
    labels = read_labels(frame, classes=everything.classes, **arguments)
    labels = dataclasses.replace(labels, columns=everything.columns)

    id_column = find_id_column(table.header, values["id_column"] or None)
    inputs = labels.inputs(frame).drop(columns=[id_column], errors="ignore")
    values = values | {"classes": labels.classes.tolist()}
    if classifier is not None:
        values |= _columns_of_model(classifier, inputs, values)
    else:
        values |= embedding_flags(values, table, inputs, all_shown=not values["show"])
    values["show"] = values["show"] or [c for flag in _EMBEDDING_FLAGS for c in values[flag] or ()]
    questioner = Questioner(
        frame,
        labels=labels,
        classifier=classifier,
        id_column=id_column,
        show=values["show"],
        class_descriptions=values["class_descriptions"] or None,
        class_map=values["class_map"] or None,
        encoder=values["encoder"] or None,
        random_state=values["seed"],
        on_embedding=on_embedding,
        **{flag: values[flag] or None for flag in COLUMN_FLAGS},
    )
    for sheet in sheets:
        questioner.tell(sheet)
    return OpenQuestions(table, questioner, values)


def fit_command(values: Values, sheets: Sequence[object]) -> str:
    """The call of `fit` that learns from these sheets, and from the labels that the flags name."""
    return command_line("fit", values["data"], fit_flags(values, sheets))


def evaluate_command(values: Values, sheet: object) -> str:
    """The call of `evaluate` that turns an audit of --model_file into its accuracy."""
    files = [values["model_file"], values["data"]]
    return command_line("evaluate", files, {"answers": [sheet]} | audit_flags(values))


def fit_flags(values: Values, sheets: Sequence[object]) -> dict[str, object]:
    """The flags that say where the labels are and how to read DATA, with these further sheets."""
    flags = {"answers": None} | own_data.label_arguments(values)
    flags["answers"] = list(dict.fromkeys(map(str, [*(values["answers"] or ()), *sheets])))
    names = ("classes", "class_descriptions", *COLUMN_FLAGS, "encoder", *READING_FLAGS)
    return flags | {name: values[name] for name in names}


def embedding_flags(
    values: Values, table: Table, inputs: pd.DataFrame, all_shown: bool = False
) -> Values:
    """The flags that make a model read the texts and pictures that people are shown.

    It reads those only when told to. If it would have no input at all, it is told of every such
    column, and takes whatever else is shown for text. With `all_shown`, every column counts.
    """
    if any(values[flag] for flag in _EMBEDDING_FLAGS):
        return {}
    shown = table.header.require(values.get("show") or ())
    ignored = table.header.require(values["ignore"] or ())
    declared = table.header.require([*(values["numbers"] or ()), *(values["categories"] or ())])
    inputs = inputs.drop(columns=[*ignored, *declared], errors="ignore")
    flag_of = {name: suggested_flag(inputs[name]) for name in inputs if all_shown or name in shown}
    if not (declared or any(flag_of.values()) or any(_is_usable(inputs[n]) for n in inputs)):
        flag_of = {
            name: suggested_flag(inputs[name]) or ("text_column" if name in shown else None)
            for name in inputs
        }
    columns: Values = collections.defaultdict(list)
    for name, flag in flag_of.items():
        if flag is not None:
            columns[flag].append(name)
    return dict(columns)


def _is_usable(cells: pd.Series) -> bool:
    """Whether `fit` takes the column for an input. Any fault in its cells is for `fit` to name."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return fit_column(cells, style_of(cells)).kind != "left out"
    except InputError:
        return True


def _columns_of_model(
    classifier: ComplementaryClassifier, inputs: pd.DataFrame, values: Values
) -> Values:
    """The input flags that read DATA as the model does, unless the user has given any."""
    if any(values[flag] for flag in COLUMN_FLAGS):
        return {}
    kinds = {column.name: column.kind for column in classifier.columns_}
    of_kind = collections.defaultdict(list)
    for name in inputs:
        of_kind[kinds.get(name, "left out")].append(name)
    return {
        "image_column": of_kind["image"],
        "text_column": of_kind["text"],
        "categories": of_kind["category"] if classifier.categories else [],
        "ignore": of_kind["left out"],
        "encoder": values["encoder"] or classifier.encoder,
    }
