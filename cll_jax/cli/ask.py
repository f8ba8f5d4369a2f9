"""`cll-jax ask`: writes a sheet of yes/no questions, and prints the commands that come next."""

import contextlib
import re
import warnings
from pathlib import Path

import pandas as pd

from cll_jax._base import checks
from cll_jax._base.errors import InputError
from cll_jax._base.notices import counted
from cll_jax.cli.shared import console, own_data, questions
from cll_jax.cli.shared.flags import Values, command_line
from cll_jax.cli.usage import DEFAULT_QUESTIONS
from cll_jax.labels import sheets
from cll_jax.labels.class_changes import ClassMap
from cll_jax.labels.ids import find_id_column
from cll_jax.questions.making import make_questions
from cll_jax.questions.rounds import AUDIT, CHOICES, INFORMATIVE, RANDOM
from cll_jax.tables import Table, table_format, write_table


def main(values: Values) -> None:
    is_first = not (own_data.has_labels(values) or values["model_file"])
    is_shaped = values["rows"] is not None or values["per_row"] != 1
    table_format(values["out"])
    out = own_data.check_output(values["out"], *own_data.input_files(values))
    choose = values["choose"] or (
        RANDOM
        if is_first and (is_shaped or not (values["focus"] or _has_first_guess(values)))
        else INFORMATIVE
    )
    checks.choice(CHOICES)("--choose", choose)
    if choose == AUDIT and is_first:
        raise InputError("An audit asks about predictions, so give --model_file or --answers.")
    is_by_row = (
        choose == RANDOM and is_first and not (values["questions"] is not None or values["focus"])
    )
    if is_shaped and not is_by_row:
        raise InputError("--rows and --per_row shape a first random sheet. Give only --questions.")
    if is_by_row:
        _ask_by_row(values, out)
    else:
        _ask_a_round(values, choose, out)


def _has_first_guess(values: Values) -> bool:
    """Whether the classes are called by different words, which an encoder can compare with rows."""
    classes = own_data.declared_classes(values) or own_data.required(values, "classes", "a,b,c")
    words = {tuple(re.findall(r"[^\W\d_]{3,}|[^\x00-\u2fff]", str(name))) for name in classes}
    if len(words) < 2 and not values["class_descriptions"]:
        return False
    # Whatever is amiss is for the sheet's own making to say.
    with (
        contextlib.suppress(InputError),
        console.progress() as update,
        warnings.catch_warnings(action="ignore"),
    ):
        _, questioner, found = questions.open_job(values, update)
        can_compare = found["text_column"] or (found["image_column"] and found["encoder"])
        return bool(can_compare) and questioner._pool.first_guess is not None
    return False


def _ask_by_row(values: Values, out: Path) -> None:
    """Asks so many rows about so many random classes each, which takes no model."""
    classes = own_data.declared_classes(values) or own_data.required(values, "classes", "a,b,c")
    table = own_data.open_table(values, [values["id_column"], *(values["show"] or ())])
    id_column, frame = find_id_column(table.header, values["id_column"] or None), table.read()
    named = [*(values["image_column"] or ()), *(values["text_column"] or ())]
    shown = table.header.require(values["show"] or named)
    unread = [
        c for c in table.header.require(values["ignore"] or ()) if c not in (*shown, id_column)
    ]
    sheet = make_questions(
        frame.drop(columns=unread),
        ClassMap(values["class_map"] or None).vocabulary(classes).classes,
        id_column=id_column,
        show=shown,
        rows=values["rows"],
        per_row=values["per_row"],
        seed=values["seed"],
    )
    inputs = frame.drop(columns=[id_column], errors="ignore")
    values = values | questions.embedding_flags(values, table, inputs)
    _write(sheet, out, table)
    _print_command(questions.fit_command(_without_plain_classes(values, sheet), [out]))


def _ask_a_round(values: Values, choose: str, out: Path) -> None:
    count = DEFAULT_QUESTIONS if values["questions"] is None else values["questions"]
    count = checks.COUNT("--questions", count)
    with console.progress() as update:
        table, questioner, found = questions.open_job(values, update)
        sheet = questioner.ask(count, choose, focus=values["focus"])
    if values["answers"]:
        print(console.printable(questioner.progress), end="\n\n")
    if sheet.empty:
        raise InputError(f"No question about {table.path} is left to ask, so {out} is not written.")
    if len(sheet) < count:
        print(f"Fewer than {count:,} questions are worth asking in this round.")
    _write(sheet, out, table)

    if choose == AUDIT and values["model_file"]:
        _print_command(questions.evaluate_command(values, out))
        return
    flags = questions.fit_flags(found, [out])
    _print_command(command_line("fit", values["data"], flags))
    flags |= {
        name: values[name]
        for name in ("show", "model_file", "model", "method", "questions", "focus")
    }
    flags["out"] = _next_name(out)
    print("or, for a further round:")
    _print_command(command_line("ask", values["data"], flags))
    if values["model_file"]:
        print(f"`fit` starts afresh, so give it the labels that {values['model_file']} had too.")


def _write(sheet: pd.DataFrame, out: Path, table: Table) -> None:
    write_table(out, list(sheet.columns), [sheet], like=table, own=sheets.FIELDS)
    count = counted(len(sheet), "question")
    print(f"Wrote {count} to {out}. Fill in `answer` with yes, no or other, then:")


def _print_command(command: str) -> None:
    print(console.printable(f"  {command}"))


def _without_plain_classes(values: Values, sheet: pd.DataFrame) -> Values:
    """`fit` needs no --classes if the sheet names them all."""
    is_plain = sheet["class"].nunique() == len(values["classes"] or ())
    return values | {"classes": None} if is_plain else values


def _next_name(out: Path) -> Path:
    """round1.csv is followed by round2.csv, and questions.csv by questions2.csv."""
    stem = out.stem.rstrip("0123456789")
    digits = out.stem.removeprefix(stem) or "1"
    return out.with_stem(f"{stem}{int(digits) + 1:0{len(digits)}}")
