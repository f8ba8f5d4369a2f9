"""`cll-jax simulate`: a labelled table as it would be with weaker labels alone."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from cll_jax._base.errors import InputError
from cll_jax._base.files import atomic_path
from cll_jax._base.notices import counted, listed, warn
from cll_jax.cli.shared import console, own_data, questions, runtime
from cll_jax.cli.shared.flags import Values, command_line
from cll_jax.inputs.column_kinds import ColumnKinds
from cll_jax.inputs.rows import Rows
from cll_jax.labels.fingerprints import row_fingerprints
from cll_jax.labels.ids import find_id_column, id_keys, row_ids
from cll_jax.labels.reading import read_labels
from cll_jax.labels.statements import Labels
from cll_jax.labels.vocabulary import SEPARATOR
from cll_jax.questions.making import with_fingerprints
from cll_jax.questions.simulation import simulate_questions
from cll_jax.simulation.entry import make_simulator
from cll_jax.simulation.simulator import LabelSettings, Simulator
from cll_jax.tables import table_format, write_table

_SHEET_KINDS = ("answers", "suggestions")
_FLAGS_THAT_FIT_NEEDS_TOO = (
    "id_column",
    "class_descriptions",
    *questions.COLUMN_FLAGS,
    "encoder",
    "decimal",
    "date_order",
)

_PLOT_FORMATS = (".png", ".pdf", ".svg")
_SETTINGS = ("per_round", "noise_rate", "annotators", "seed")
_INPUT_FLAGS = ("id_column", "class_descriptions", "encoder", *questions.COLUMN_FLAGS)


@dataclasses.dataclass
class _Drawn:
    """The labels of all kinds, with the flags by which `fit` finds them and what to say of them."""

    masks: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    sheets: dict[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    fit_flags: dict[str, object] = dataclasses.field(default_factory=dict)
    lines: list[str] = dataclasses.field(default_factory=list)


def main(values: Values) -> None:
    label_column = own_data.required(values, "label_column", "label")
    kinds = _kinds(values)
    named = {field.name: values[field.name] for field in dataclasses.fields(LabelSettings)}
    settings = LabelSettings(**named).checked(kinds)
    out, sheet_paths = _check_outputs(values, kinds)

    table = own_data.open_table(values, [label_column])
    (label_column,) = table.header.require([label_column])
    frame = table.read()
    truth = read_labels(frame, known_column=label_column)
    del frame[label_column]
    id_column = find_id_column(table.header, values["id_column"] or None)
    if values["questions"] is not None:
        inputs = frame.drop(columns=[id_column], errors="ignore")
        values = values | questions.embedding_flags(values, table, inputs, all_shown=True)
        drawn = _Drawn(sheets={"answers": _play_rounds(values, frame, truth)})
    else:
        columns = ColumnKinds(**{flag: values[flag] for flag in questions.COLUMN_FLAGS})
        with console.progress() as update:
            simulator, inputs = make_simulator(
                truth, frame, kinds, settings, id_column, columns, values["encoder"], update
            )
            drawn = _draw(simulator, inputs, kinds, values, truth, row_ids(frame, id_column))

    if values["questions"] is None:
        unread = [id_column, *table.header.require(values["ignore"] or ())]
        fingerprints, ids = row_fingerprints(frame, unread), id_keys(row_ids(frame, id_column))
        for kind, sheet in drawn.sheets.items():
            rows = ids.get_indexer(id_keys(sheet["id"].to_numpy(object)))
            drawn.sheets[kind] = with_fingerprints(sheet, fingerprints, rows)

    for name, mask in drawn.masks.items():
        if table.header.find(name) not in (None, label_column):
            remedy = "Give another --not_column" if name == values["not_column"] else "Rename it"
            raise InputError(f"{table.path} has a column {name!r} already. {remedy}.")
        frame[name] = [SEPARATOR.join(truth.classes[row]) for row in mask]
    write_table(out, list(frame.columns), [frame], like=table, own=list(drawn.masks))
    added = f"with {listed(drawn.masks)} in place of" if drawn.masks else "without"
    print(f"Wrote {counted(len(frame), 'row')} to {out}, {added} {label_column!r}.")
    for kind, sheet in drawn.sheets.items():
        write_table(sheet_paths[kind], list(sheet), [sheet], like=table, own=list(sheet))
        print(f"Wrote {counted(len(sheet), 'line')} to {sheet_paths[kind]}.")
    print(*drawn.lines, f"Classes: {listed(truth.classes)}", sep="\n")

    flags = drawn.fit_flags | {kind: [path] for kind, path in sheet_paths.items()}
    if not _names_every_class(drawn, truth.classes):
        flags["classes"] = truth.classes.tolist()
    flags |= {name: values[name] for name in _FLAGS_THAT_FIT_NEEDS_TOO}
    print(console.printable(f"To learn from these labels:\n  {command_line('fit', out, flags)}"))
    if values["image_column"] and out.resolve().parent != table.path.resolve().parent:
        warn(f"Pictures are found relative to their table, so move {out} beside {table.path}.")


def _kinds(values: Values) -> list[str]:
    """The kinds of labels to draw. Rounds of questions give answers, and nothing else."""
    if values["questions"] is None:
        if values["per_round"] is not None:
            raise InputError("--per_round needs --questions, the number to ask in all.")
        return list(dict.fromkeys(values["kind"] or ["not"]))
    if values["kind"] not in (None, ["answers"]) or values["coverage"] or values["per_row"] != 1:
        raise InputError(
            "--questions chooses its own, so it takes no --kind, --coverage or --per_row."
        )
    return ["answers"]


def _check_outputs(values: Values, kinds: list[str]) -> tuple[Path, dict[str, Path]]:
    """The table's file, and beside it a file for each kind that is a sheet."""
    table_format(values["out"])
    inputs = values["data"], values["transition"]
    out = own_data.check_output(values["out"], *inputs)
    sheets = {kind: out.with_stem(f"{out.stem}_{kind}") for kind in kinds if kind in _SHEET_KINDS}
    return out, {kind: own_data.check_output(str(path), *inputs) for kind, path in sheets.items()}


def _draw(
    simulator: Simulator,
    inputs: Callable[[], Rows],
    kinds: list[str],
    values: Values,
    truth: Labels,
    ids: np.ndarray,
) -> _Drawn:
    drawn, is_true = _Drawn(), truth.known_mask

    def is_right(sheet: pd.DataFrame) -> np.ndarray:
        rows = id_keys(ids).get_indexer(id_keys(sheet["id"].to_numpy(object)))
        return truth.classes[truth.known[rows]] == sheet["class"].to_numpy()

    if "not" in kinds:
        name = drawn.fit_flags["not_column"] = own_data.required(values, "not_column", "not")
        mask = drawn.masks[name] = simulator.ruled_out()
        drawn.lines.append(f"{_share(is_true[mask], 'labels')} are wrong.")
    if "candidates" in kinds:
        name = drawn.fit_flags["candidates_column"] = "candidates"
        mask = drawn.masks[name] = simulator.candidates()
        misses = ~(mask & is_true).any(1)[mask.any(1)]
        drawn.lines.append(f"{_share(misses, 'sets of candidates')} miss the true class.")
    if "rules" in kinds:
        rules = simulator.rules(inputs())
        drawn.masks |= rules
        drawn.fit_flags["rule_columns"] = list(rules)
        wrong = np.concatenate([(mask & is_true).any(1)[mask.any(1)] for mask in rules.values()])
        covered = np.any([mask.any(1) for mask in rules.values()], axis=0).mean()
        drawn.lines.append(
            f"{_share(wrong, 'votes of rules')} are wrong. They cover {covered:.1%} of the rows."
        )
    if "answers" in kinds:
        sheet = drawn.sheets["answers"] = simulator.answers()
        wrong = is_right(sheet) != (sheet["answer"] == "yes").to_numpy()
        drawn.lines.append(f"{_share(wrong, 'answers')} are wrong.")
    if "suggestions" in kinds:
        log = drawn.sheets["suggestions"] = simulator.suggestions(inputs())
        accepted, rejected, silent = ((log["answer"] == w).sum() for w in ("accept", "reject", ""))
        drawn.lines.append(
            f"{_share(~is_right(log), 'suggestions')} are wrong; {accepted:,} are accepted, "
            f"{rejected:,} rejected and {silent:,} without a reaction."
        )
    return drawn


def _share(is_so: np.ndarray, things: str) -> str:
    return f"Of {len(is_so):,} simulated {things}, {is_so.sum():,} ({is_so.mean():.1%})"


def _names_every_class(drawn: _Drawn, classes: np.ndarray) -> bool:
    named = {name for mask in drawn.masks.values() for name in classes[mask.any(0)]}
    return len(named.union(*(sheet["class"] for sheet in drawn.sheets.values()))) == len(classes)


def _check_plot(values: Values) -> Path:
    """Refuses, before any work, a plot that could not be written."""
    if Path(values["plot"]).suffix.lower() not in _PLOT_FORMATS:
        raise InputError(f"--plot must be a .png, .pdf or .svg file, got {values['plot']}.")
    return own_data.check_output(values["plot"], values["data"])


def _play_rounds(values: Values, frame: pd.DataFrame, truth: Labels) -> pd.DataFrame:
    """Prints and plots the accuracy after each round, and gives the sheet of chosen questions."""
    plot = _check_plot(values)
    arguments: Values = {name: values[name] for name in _SETTINGS}
    arguments |= {name: values[name] or None for name in _INPUT_FLAGS}
    runtime.start_jax()
    with console.progress() as update:
        job = simulate_questions(
            frame,
            [truth.classes[label] if label >= 0 else None for label in truth.known],
            values["questions"],
            on_progress=lambda share: update(share, "asking"),
            on_embedding=update,
            **arguments,
        )
    with atomic_path(plot) as temporary:
        job.plot().savefig(temporary, dpi=130, format=plot.suffix[1:].lower())
    lines = [[f"{n:,}", *(f"{a:.1%}" for a in rest)] for n, *rest in job.accuracy.itertuples()]
    print(f"The quick model's accuracy on {len(job.held_out):,} rows that were never asked about:")
    console.print_table(["questions", "chosen", "random", "full labels"], lines, text_columns=0)
    print(f"\nThe plot is in {plot}.")
    return job.sheet
