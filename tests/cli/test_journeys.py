"""Whole journeys through the commands, with the files handled as people handle them."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cll_jax

CLASSES = np.array(["ant", "bee", "cat"])
FORMATS = ["csv", "tsv", "xlsx", "parquet", "jsonl", "semicolons.csv"]


def animals(generator, count):
    y = generator.integers(3, size=count)
    x = (generator.normal(size=(count, 3)) + 2.5 * np.eye(3)[y]).round(5)
    table = pd.DataFrame(x).add_prefix("x").assign(pen=generator.choice(["=in", "Süd"], count))
    return table, CLASSES[y]


def save(table, stem, kind):
    path = f"{stem}.{kind}"
    {
        "csv": lambda: table.to_csv(path, index=False),
        "tsv": lambda: table.to_csv(path, index=False, sep="\t"),
        "semicolons.csv": lambda: table.to_csv(path, index=False, sep=";", decimal=","),
        "xlsx": lambda: table.replace("=in", "'=in").to_excel(path, index=False),
        "parquet": lambda: table.to_parquet(path, index=False),
        "jsonl": lambda: table.to_json(path, orient="records", lines=True),
    }[kind]()
    return path


def answered(path, truth):
    sheet = cll_jax.read_table(path).reset_index(drop=True)
    rows = sheet["id"].str.extract(r"(\d+)")[0].astype(int) - 1
    return sheet.assign(answer=np.where(sheet["class"] == truth[rows], "yes", "no")), rows


@pytest.mark.parametrize("seed", range(6))
def test_every_answer_ends_on_its_row_or_is_counted(cli, seed):
    generator, has_ids = np.random.default_rng(seed), seed % 3 == 0
    table, truth = animals(generator, 260)
    if has_ids:
        table["id"] = [f"k{row + 1}" for row in range(260)]
    first = table[:240]
    assert cli("ask", save(first, "first", FORMATS[seed]), "--classes=ant,bee,cat")[0] == 0
    sheet, rows = answered("questions.csv", truth)

    # Rows come and go, one is corrected, a column is added, and all are sorted and converted.
    later = table.drop(index=generator.choice(np.arange(1, 240), 15, replace=False))
    later.loc[0, "x0"] += 1
    later = later.assign(seen="yes").sort_values(f"x{seed % 3}")
    data = save(later, "later", generator.choice(FORMATS))
    parts = sheet[:150].sort_values("answer"), sheet[100:]
    sheets = [save(part, f"part{n}", generator.choice(FORMATS)) for n, part in enumerate(parts)]
    with pytest.warns(cll_jax.InputWarning, match="Set aside"):
        labels = cll_jax.read_labels(cll_jax.read_table(data), answers=sheets)
    said = labels.statements
    kept = rows.isin(later.index) & (has_ids | (rows != 0))
    expected = zip(rows[kept], sheet["class"][kept], sheet["answer"][kept] == "yes", strict=True)
    found = zip(later.index[said.row], labels.classes[said.label], said.yes, strict=True)
    assert sorted(found) == sorted(expected)
    assert labels.set_aside == (~kept[:150]).sum() + (~kept[100:]).sum()

    status, _, warnings = cli("fit", data, f"--answers={','.join(sheets)}")
    assert status == 0 and "Set aside" in warnings
    save(table, "all", "csv")
    status, text, _ = cli(
        "ask", "all.csv", "--choose=audit", "--model_file=model.cll", "--out=a.csv"
    )
    answered("a.csv", truth)[0].sample(frac=1, random_state=seed).to_csv("a.csv", index=False)
    table[::-1].to_csv("all.csv", index=False)
    status, text, _ = cli(*shlex.split(text.splitlines()[-1])[1:])
    new, new_truth = animals(generator, 3000)
    true = np.mean(cll_jax.load("model.cll").predict(new) == new_truth)
    assert (
        status == 0 and true - 0.17 < float(re.search(r"at least ([\d.]+)", text)[1]) / 100 < true
    )


def test_the_report_shows_no_ignored_cell_and_says_what_to_do(cli):
    table, _ = animals(np.random.default_rng(0), 90)
    rule = np.where(table["x0"] > 1.2, "bee|cat", np.where(table["x1"] > 0, "ant|cat", "ant|bee"))
    table.assign(email=[f"u{i}@example.org" for i in range(90)], rule=rule).to_csv(
        "d.csv", index=False
    )
    assert cli("fit", "d.csv", "--rule_columns=rule", "--ignore=email", "--report=r.html")[0] == 0
    page = Path("r.html").read_text()
    assert "example.org" not in page and "DATA" not in page and "What to do next" in page
    assert "cll-jax evaluate model.cll d.csv --answers=audit.csv" in page

    lines = table[:3].to_csv(index=False).splitlines()
    Path("gaps.csv").write_text("\n".join([*lines[:2], ",,,", *lines[2:]]))
    assert cli("predict", "model.cll", "gaps.csv")[0] == 0
    assert pd.read_csv("predictions.csv")["prediction"].isna().tolist() == [
        False,
        True,
        False,
        False,
    ]


def test_a_first_round_is_chosen_if_the_classes_names_give_a_guess(cli, beside_examples):
    arguments = "ask", "examples/tickets.csv", "--encoder=tfidf"
    assert cli(*arguments, "--classes=refund,invoice,login_problem")[0] == 0
    assert "informative" in set(pd.read_csv("questions.csv")["chosen"])
    assert cli(*arguments, "--classes=a,b,c")[0] == 0
    assert "chosen" not in pd.read_csv("questions.csv")


@pytest.mark.parametrize("kind", ["csv", "xlsx", "parquet", "jsonl"])
def test_half_of_a_surrogate_pair_crashes_no_command(cli, kind):
    lines = (f'{{"text": "ok \\ud83d {"red" if i % 2 else "blue"} sky {i}"}}' for i in range(30))
    Path("d.jsonl").write_text("\n".join(lines))
    flags = "--classes=red,blue", "--encoder=tfidf", "--show=text"
    assert cli("ask", "d.jsonl", *flags, "--questions=5", f"--out=q.{kind}")[0] == 0
    # JSON can escape the half, and so keeps it.
    start = "ok \ud83d " if kind == "jsonl" else "ok ? "
    assert sum(text.startswith(start) for text in cll_jax.read_table(f"q.{kind}")["text"]) == 5
