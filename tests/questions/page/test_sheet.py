"""The page's sheet loses nothing, and `read_labels` reads what it holds."""

import contextlib
import errno
import os
from pathlib import Path

import pandas as pd
import pytest

import cll_jax
from cll_jax.questions.page.sheet import AnswerSheet

BIRDS = pd.DataFrame({"id": ["7", "8", "=9"], "mass": [1, 2, 3]})


def line(row_id="7", name="wren", answer="no", annotator="", ticket="t1"):
    said = {"id": row_id, "class": name, "answer": answer, "annotator": annotator}
    return said | {"chosen": "random", "page_ticket": ticket, "question_key": "", "fingerprint": ""}


@contextlib.contextmanager
def opened(path="answers.csv", id_column=None):
    with contextlib.closing(AnswerSheet(path, id_column)) as sheet:
        sheet.accept(sheet.changes())
        yield sheet


def said(path="answers.csv", table=BIRDS, classes=("wren", "gull", "-ve"), **arguments):
    labels = cll_jax.read_labels(table, answers=path, classes=classes, **arguments)
    rows, names, yes, sources, _ = labels.statements
    sources = [labels.sources[source] for source in sources]
    return sorted(zip(rows, labels.classes[names], yes, sources, strict=True))


@pytest.mark.parametrize("path", ["answers.csv", "new folder/ANSWERS.TSV"])
def test_each_change_can_be_read_at_once_and_after_reopening(path):
    with opened(path) as sheet:
        sheet.add(line())
        assert said(path) == [(0, "wren", False, path)]
        sheet.add(line("8", "gull", "yes", 'desk "Ø", 2', "t2"))
    with opened(path) as sheet:
        sheet.remove("t1")
        assert said(path) == [(1, "gull", True, 'desk "Ø", 2')]
        sheet.remove("t2")
    with opened(path) as sheet:
        assert sheet.lines().empty


def test_text_that_looks_like_a_formula_is_guarded_once(on_disk):
    for ticket in ("t1", "t2"):
        with opened() as sheet:
            sheet.add(line("=9", "-ve", "yes", "@desk", ticket))
    cells = [(each["id"], each["class"], each["annotator"]) for each in on_disk()]
    assert cells == [("'=9", "'-ve", "'@desk")] * 2
    assert said() == [(2, "-ve", True, "@desk")] * 2


@pytest.mark.filterwarnings("ignore::cll_jax.InputWarning")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_sheet_from_a_spreadsheet_keeps_its_columns_and_its_original(encoding, on_disk):
    text = "Round one;;;\r\nBird No;Label;Answer;Note\r\n7;wren;Yes;très léger, café\r\n8;gull;;1,5"
    Path("answers.csv").write_bytes(original := text.encode(encoding))
    os.chmod("answers.csv", 0o640)
    with opened(id_column="bird_no") as sheet:
        sheet.add(line("8", "gull", "no", "desk 1"))
        sheet.add(line("8", "wren", "yes", "desk 1", "t2"))
    cells = [list(each.values())[:4] for each in on_disk(delimiter=";")]
    assert cells == [
        ["7", "wren", "Yes", "très léger, café"],
        ["8", "gull", "no", "1,5"],
        ["8", "wren", "yes", ""],
    ]
    assert len(said(table=BIRDS.rename(columns={"id": "bird_no"}), id_column="bird_no")) == 3
    assert Path("answers.csv.original").read_bytes() == original
    assert os.stat("answers.csv").st_mode & 0o777 == 0o640


def test_undo_empties_a_line_that_stood_in_the_sheet(on_disk):
    Path("answers.csv").write_text("id,class,answer\n7,wren,\n8,gull,\n")
    with opened() as sheet:
        sheet.add(line())
        assert [each["answer"] for each in on_disk()] == ["no", ""]
        sheet.remove("t1")
    assert [(each["id"], each["answer"]) for each in on_disk()] == [("7", ""), ("8", "")]


def test_a_sheet_that_cannot_be_written_loses_nothing_and_catches_up(monkeypatch, on_disk):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with opened() as sheet:
        sheet.add(line())
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fail)
            sheet.add(line("8", ticket="t2"))
        assert len(on_disk()) == 1 and len(said()) == 2
        assert sheet.changes() is None
    assert [each["id"] for each in on_disk()] == ["7", "8"]


def test_what_a_kill_left_half_written_is_removed():
    leftover, of_another = Path(".partial-0a-answers.csv"), Path(".partial-0a-old-answers.csv")
    for path in (leftover, of_another):
        path.write_text("id,class,answer\n7,wr")
    with opened():
        assert (leftover.exists(), of_another.exists()) == (False, True)


def test_a_second_command_is_refused_under_any_name_for_the_sheet():
    Path("link.csv").symlink_to("answers.csv")
    with opened(), pytest.raises(cll_jax.InputError, match="Another page is already"):
        AnswerSheet("link.csv")
    with opened("link.csv") as sheet:
        sheet.add(line())
    assert Path("link.csv").is_symlink() and len(said()) == 1


def test_an_older_copy_brings_its_edits_and_takes_nothing_away(on_disk):
    Path("answers.csv").write_text("id,class,answer\n7,gull,no\n8,gull,\n")
    with opened() as sheet:
        for number, name in enumerate(("wren", "-ve"), 1):
            sheet.add(line(name=name, ticket=f"t{number}"))
        sheet.add(line("=9", ticket="t3"))
        copy = pd.read_csv("answers.csv", dtype=str)
        sheet.remove("t3")
        sheet.add(line("8", "gull", "yes", ticket="t4"))
        sheet.add(line("8", ticket="t5"))
        copy["answer"] = ["yes", None, None, "no", "no"]
        copy.to_csv("answers.csv", index=False)
        expected = [(0, "-ve", False), (0, "gull", True), (1, "gull", True), (1, "wren", False)]
        assert [each[:3] for each in said()] == expected
        sheet.accept(sheet.changes())
    assert [each["answer"] for each in on_disk()] == ["yes", "yes", "", "no", "", "no"]
    os.remove("answers.csv")
    assert [each[:3] for each in said()] == expected
    with opened():
        assert len(on_disk()) == 4


def test_what_another_program_has_saved_is_never_overwritten_unread():
    with opened() as sheet:
        Path("answers.csv").write_text(edited := "id,class,answer\n8,gull,yes\n")
        sheet.add(line())
    assert Path("answers.csv").read_text() == edited and len(said()) == 2


def test_a_file_that_is_no_sheet_is_refused_and_left_alone():
    Path("birds.csv").write_text("id,mass\n7,1\n")
    for _ in range(2):
        with pytest.raises(cll_jax.InputError, match="no column 'answer'"), opened("birds.csv"):
            pass
    assert Path("birds.csv").read_text() == "id,mass\n7,1\n"
    with pytest.raises(cll_jax.InputError, match=r"--answers=q\.xlsx,answers\.csv"):
        AnswerSheet("q.xlsx")
