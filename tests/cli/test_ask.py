"""Rounds of chosen questions and audits, by the commands that `ask` and `simulate` print."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cll_jax
from cll_jax.labels.mentions import QuestionKey

CLASSES = "--classes=ant,bee,cat,dog"


@pytest.fixture
def table(cli, blobs):
    """The rows with their classes. data.csv has them without."""
    frame = pd.DataFrame(blobs["x_train"]).add_prefix("x")
    frame.to_csv("data.csv", index=False)
    return frame.assign(label=np.array(["ant", "bee", "cat", "dog"])[blobs["y_train"]])


def fill_in(path, table):
    sheet = pd.read_csv(path)
    rows = sheet["id"].str.removeprefix("row-").astype(int) - 1
    sheet["answer"] = np.where(sheet["class"] == table["label"].to_numpy()[rows], "yes", "no")
    sheet.to_csv(path, index=False)
    return sheet.set_index(rows)


def printed(command, output):
    return shlex.split(re.search(rf"cll-jax ({command} .*)", output)[1])


def test_each_round_prints_the_next_and_the_progress(cli, table):
    command, sheets = ["ask", "data.csv", CLASSES, "--questions=48", "--out=round1.csv"], []
    for number in (1, 2, 3, 4):
        status, out, err = cli(*command)
        assert status == 0, err
        sheets.append(fill_in(f"round{number}.csv", table))
        command = printed("ask", out)
    assert set(sheets[0]["chosen"]) == {"random"}
    assert sheets[3]["chosen"].value_counts().to_dict() == {"informative": 44, "audit": 4}
    assert not pd.concat(sheets).duplicated(["id", "class"]).any()
    assert "144 answers so far.\nAccuracy in the latest 7 audits" in out
    assert "--answers=round1.csv,round2.csv,round3.csv,round4.csv" in printed("fit", out)


def test_an_audit_asks_about_the_models_predictions_and_evaluate_counts_it(cli, table):
    inputs, known = table.drop(columns="label"), table["label"].replace({"dog": "Dog"})
    model = cll_jax.ComplementaryClassifier(method="forward", model="linear", epochs=1, folds=2)
    model.fit(inputs + 1, None, known).save("model.cll")
    table["label"] = known
    arguments = "ask", "data.csv", "--model_file=model.cll", "--questions=200"
    status, out, err = cli(*arguments, "--choose=audit")
    assert status == 0, err
    sheet = fill_in("questions.csv", table)
    is_control = np.array([QuestionKey.read(key).is_control for key in sheet["question_key"]])
    assert is_control.sum() == 20
    assert ((sheet["class"] == model.predict(inputs)[sheet.index]) != is_control).all()
    assert (len(set(sheet.index)), set(sheet["chosen"])) == (200, {"audit"})
    assert (
        f"{np.mean(sheet['answer'][~is_control] == 'yes'):.1%}" in cli(*printed("evaluate", out))[1]
    )

    assert cli(*arguments, "--out=more.csv")[0] == 0
    assert "informative" in set(pd.read_csv("more.csv")["chosen"])
    assert "The model's classes are" in cli(*arguments, "--classes=a,b", "--out=other.csv")[2]


def test_a_sheet_that_the_page_left_empty_is_a_start(cli, table):
    Path("answers.csv").write_text("id,class,answer,annotator,chosen,page_ticket\n")
    status, out, err = cli("ask", "data.csv", CLASSES, "--answers=answers.csv", "--choose=random")
    assert status == 0 and "0 answers so far" in out, err


def test_a_column_of_texts_is_found_shown_and_named_for_fit(cli):
    texts = [f"please look at my {w} number {n}" for n in range(30) for w in ("bill", "order")]
    pd.DataFrame({"size": range(60), "body": texts}).to_csv("data.csv", index=False)
    flags = "--classes=bill,order", "--choose=informative", "--encoder=tfidf", "--questions=10"
    status, out, err = cli("ask", "data.csv", *flags)
    assert status == 0, err
    assert list(pd.read_csv("questions.csv")) == [
        "id",
        "class",
        "answer",
        "chosen",
        "body",
        "question_key",
        "fingerprint",
        "class_list",
    ]
    assert {"--text_column=body", "--encoder=tfidf"} <= set(printed("fit", out))


def test_simulate_plots_the_rounds_and_leaves_their_sheet(cli, table):
    table.to_csv("labelled.csv", index=False)
    flags = "--label_column=label", "--questions=50", "--per_round=20", "--plot=curve.svg"
    status, out, err = cli("simulate", "labelled.csv", *flags)
    assert status == 0, err
    assert re.findall(r"^ *(\d+)(?: +[\d.]+%){3}$", out, re.MULTILINE) == ["20", "40", "50"]
    assert Path("curve.svg").read_text().count("<svg") == 1
    assert printed("fit", out) == ["fit", "marked.csv", "--answers=marked_answers.csv"]
    simulated = pd.read_csv("marked_answers.csv")["answer"].tolist()
    assert simulated == fill_in("marked_answers.csv", table)["answer"].tolist()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", CLASSES, "--choose=audit"], "give --model_file or --answers"),
        (["ask", CLASSES, "--choose=informatve"], "informative"),
        (["ask", CLASSES, "--choose=informative", "--rows=5"], "Give only --questions"),
        (["ask", CLASSES, "--questions=0"], "--questions must be a whole number"),
        (["ask", "--choose=informative"], "--classes is missing"),
        (["ask", CLASSES, "--answers=q.csv", "--out=q.csv"], "would overwrite"),
        (["simulate", "--label_column=x0", "--per_round=5"], "needs --questions"),
        (["simulate", "--label_column=x0", "--questions=5", "--kind=rules"], "takes no --kind"),
    ],
)
def test_flags_that_do_not_go_together_are_refused(cli, table, arguments, message):
    status, _, err = cli(arguments[0], "data.csv", *arguments[1:])
    assert status != 0
    assert message in err
    assert [path.name for path in Path().iterdir()] == ["data.csv"]
