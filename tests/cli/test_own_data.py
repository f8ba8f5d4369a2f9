"""fit, predict, evaluate, ask and simulate, as a user runs them."""

import errno
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cll_jax
from cll_jax.classifier.fitted import FittedModel
from cll_jax.cli.main import main
from cll_jax.cli.usage import fit_flags
from cll_jax.inputs.encoders.pretrained import DEFAULTS
from cll_jax.tables import source

EXAMPLES = Path(__file__).parents[2] / "examples"
LABELLED, NEW = EXAMPLES / "penguins.csv", EXAMPLES / "new_penguins.csv"
QUICK = ("--model=linear", "--weight_decay=0.01")
# A named method trains in a moment, which is enough where only the reading of labels matters.
INSTANT = ("--method=forward", "--model=linear", "--epochs=1", "--folds=2")
SPECIES = "--classes=Adelie,Chinstrap,Gentoo"
PROBABILITIES = ["p_Adelie", "p_Chinstrap", "p_Gentoo"]


def cells(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


@pytest.fixture
def ok(cli):
    """Runs a command that has to succeed, and gives all that it printed."""

    def run(*arguments):
        status, out, err = cli(*arguments)
        assert status == 0, err
        return out + err

    return run


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.cll"
    assert main(["fit", str(LABELLED), "--not_column=not", *QUICK, f"--out={path}"]) == 0
    return path


def test_the_example_goes_from_labels_to_predictions(ok):
    said = ok("fit", LABELLED, "--not_column=not", "--report=report.html")
    assert re.search(r"island +category +3 values", said)
    assert re.search(r"Accuracy: +at least .*\nWrong labels: at most", said)
    assert "WARNING" not in said and "picked at random" in said
    first = cll_jax.load("model.cll").report_.suspects[0]
    assert f"<td>line {first.row + 2}</td>" in Path("report.html").read_text(encoding="utf-8")

    ok("predict", "model.cll", NEW)
    new, predicted = cells(NEW), cells("predictions.csv")
    assert predicted.columns.tolist() == [*new.columns, "prediction", *PROBABILITIES]
    assert predicted[new.columns].equals(new)
    accuracy = np.mean(predicted.prediction == new.species)
    assert accuracy > 0.93
    assert f"estimate {accuracy:.1%}" in ok("evaluate", "model.cll", NEW, "--label_column=species")
    in_python = cll_jax.load("model.cll").predict_proba(pd.read_csv(NEW))
    assert np.allclose(predicted[PROBABILITIES].astype(float), in_python, atol=1e-6)


def test_fit_has_a_flag_for_each_parameter_with_its_default():
    defaults = cll_jax.ComplementaryClassifier().get_params()
    values = fit_flags().parse(["data.csv"])
    assert {name: values[name] for name in defaults} == defaults
    assert ",".join(DEFAULTS.values()) in fit_flags().descriptions["encoder"]


def test_a_report_that_cannot_be_written_does_not_cost_the_model(cli, tmp_path, monkeypatch):
    def full_disk(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full_disk)
    status, out, err = cli("fit", LABELLED, "--not_column=not", *INSTANT, "--report=r.html")
    assert status == 2 and err.count("error: ") == 1 and "Accuracy" in out
    assert "Cannot write r.html: No space left on device. The model is saved in model.cll" in err
    assert [path.name for path in tmp_path.iterdir()] == ["model.cll"]
    assert cll_jax.load("model.cll").report_.rows == 258


def test_no_report_is_written_of_a_model_that_cannot_be_saved(cli, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    status, _, err = cli("fit", LABELLED, "--not_column=not", *INSTANT, "--report=r.html")
    assert status == 2 and err.count("error: ") == 1 and "Cannot write model.cll" in err
    assert not any(tmp_path.iterdir())


def save_untidily(frame, path):
    frame = frame.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()} ")
    frame[" BODY_MASS_G "] = frame[" BODY_MASS_G "].map("{:,.0f}".format).str.replace(",", ".")
    frame.iloc[::5, 0] = frame.iloc[::5, 0].str.upper() + " "
    text = frame.to_csv(sep=";", decimal=",", index=False)
    Path(path).write_bytes(f"Pingouins à Palmer\n\n{text}\n;;;\n".encode("cp1252"))


SAVERS = {
    "untidy.csv": save_untidily,
    "wide.tsv": lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16"),
    "data.parquet": lambda frame, path: frame.to_parquet(path),
    "data.xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1),
    "data.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_gives_the_clean_files_model_and_predictions(ok, name):
    SAVERS[name](pd.read_csv(LABELLED), name)
    ok("fit", LABELLED, "--not_column=not", *INSTANT, "--out=clean.cll")
    ok("fit", name, "--not_column=not", *INSTANT)
    expected = cll_jax.load("clean.cll").predict_proba(pd.read_csv(LABELLED))
    assert np.array_equal(cll_jax.load("model.cll").predict_proba(pd.read_csv(LABELLED)), expected)
    ok("predict", "clean.cll", name, "--out=p.parquet")
    predicted = pd.read_parquet("p.parquet")[PROBABILITIES]
    assert np.allclose(predicted[: len(expected)], expected, atol=1e-6)
    # The untidy file ends with an empty row, which stays and gets no prediction.
    assert predicted[len(expected) :].isna().all(axis=1).tolist() == [True] * (name == "untidy.csv")


def test_predict_takes_new_values_gaps_and_formulas(ok, model):
    frame = cells(NEW).iloc[:3, ::-1].assign(prediction=["=SUM(A1)", "-2", "@x"])
    frame.loc[0, "island"], frame.loc[1, "bill_length_mm"] = "Atlantis", ""
    frame.to_csv("new.csv", index=False)
    said = ok("predict", model, "new.csv")
    assert "'atlantis'" in said and "the new one is 'prediction_2'" in said
    predicted = cells("predictions.csv")
    assert predicted.prediction.tolist() == ["'=SUM(A1)", "-2", "'@x"]
    assert predicted.prediction_2.tolist() == ["Adelie"] * 3


def test_predict_gives_less_to_a_class_that_is_ruled_out(ok, model):
    ruled_out = []
    for flags in ([], ["--not_column=not"]):
        ok("predict", model, LABELLED, *flags)
        ruled_out.append([row[f"p_{row['not']}"] for _, row in cells("predictions.csv").iterrows()])
    plain, given = np.array(ruled_out, float)
    assert (given <= plain).all() and (given[plain < 0.5] <= plain[plain < 0.5] / 4).all()


def test_predict_leaves_rows_below_the_least_confidence_empty(ok, model):
    ok("predict", model, NEW, "--out=all.csv")
    said = ok("predict", model, NEW, "--min_confidence=0.9")
    everything, sure = cells("all.csv"), cells("predictions.csv")
    assert sure.columns[-5:].tolist() == ["prediction", "confidence", *PROBABILITIES]
    confidence = everything[PROBABILITIES].astype(float).max(axis=1)
    assert sure.confidence.astype(float).equals(confidence) and 0 < sum(confidence < 0.9) < 86
    assert sure.prediction.equals(everything.prediction.where(confidence >= 0.9, ""))
    assert f"left empty: {sum(confidence < 0.9)} of 86 rows" in said


def test_predict_holds_only_a_chunk_of_a_long_file(ok, model, monkeypatch):
    ok("predict", model, LABELLED, "--not_column=not", "--out=whole.csv")
    sizes, predict = [], FittedModel.predict_proba

    def spy(self, frame, labels, **options):
        sizes.append(len(frame))
        return predict(self, frame, labels, **options)

    monkeypatch.setattr(source, "_CHUNK_ROWS", 100)
    monkeypatch.setattr(FittedModel, "predict_proba", spy)
    ok("predict", model, LABELLED, "--not_column=not", "--out=parts.csv")
    assert sizes == [100, 100, 58]
    assert Path("parts.csv").read_bytes() == Path("whole.csv").read_bytes()


def test_evaluate_by_complementary_labels_gives_the_estimators_score(ok, model):
    ok("simulate", NEW, "--label_column=species", "--noise_rate=0.2")
    frame = pd.read_csv("marked.csv")
    score = cll_jax.load(model).score(frame, frame["not"])
    assert f"estimate {score:.1%}" in ok(
        "evaluate", model, "marked.csv", "--not_column=not", "--report=r.html"
    )
    assert f"estimate {score:.1%}" in Path("r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("id_column", [None, "id", "Tag"])
def test_ask_then_fit_from_the_answers(ok, cli, id_column):
    frame = cells(NEW)
    truth = frame.pop("species").to_numpy()
    if id_column:
        frame[id_column] = [f"-p{row:03}" for row in range(len(frame))]
    frame.to_csv("data.csv", index=False)
    flags = ["--id_column=tag"] if id_column == "Tag" else []
    ok("ask", "data.csv", SPECIES, *flags)
    sheet = cells("questions.csv")
    assert sheet.columns.tolist() == ["id", "class", "answer", "fingerprint", "class_list"]
    assert set(sheet.answer) == {""}
    yes = sheet["class"].to_numpy() == truth
    sheet["answer"] = np.where(yes, "Yes ", "n")
    sheet.loc[0, "answer"] = ""
    sheet.sample(frac=1, random_state=0).to_csv("questions.csv", sep=";", index=False)

    ok("fit", "data.csv", "--answers=questions.csv", *QUICK, *flags)
    clf = cll_jax.load("model.cll")
    assert (sum(clf.report_.known_counts), clf.report_.labelled_rows) == (yes[1:].sum(), 85)
    assert id_column not in clf.feature_names_in_
    ok("predict", "model.cll", "data.csv", "--answers=questions.csv", *flags)
    predicted = cells("predictions.csv").prediction.to_numpy()
    assert ((predicted == sheet["class"]) == yes)[1:].all() and np.mean(predicted == truth) > 0.9

    before = Path("questions.csv").read_bytes()
    for command in (["ask", "data.csv", SPECIES], ["predict", "model.cll", "data.csv"]):
        status, _, err = cli(*command, "--out=questions.csv")
        assert status == 2 and "holds answers" in err
    assert Path("questions.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("pattern", "show"),
    [("ticket {} is about {}", True), ("ticket {} is about {}", False), ("t{}-{}", True)],
)
def test_the_command_that_ask_prints_works_for_text(ok, pattern, show):
    truth = np.resize(["bill", "c, d"], 40)
    texts = [pattern.format(row, name[0] * 3) for row, name in enumerate(truth)]
    pd.DataFrame({"key": range(40), "text, in full": texts}).to_csv("it's $1.csv", index=False)
    show = ['--show="text, in full"'] if show else []
    said = ok(
        "ask", "it's $1.csv", '--classes=bill,"c, d"', "--id_column=key", *show, "--out=a,b.csv"
    )
    sheet = cells("a,b.csv")
    sheet.assign(answer=sheet["class"] == truth).to_csv("a,b.csv", index=False)
    ok(*shlex.split(re.search("cll-jax (fit .*)", said)[1]), "--encoder=tfidf", *INSTANT)
    clf = cll_jax.load("model.cll")
    assert [(column.name, column.kind) for column in clf.columns_] == [("text, in full", "text")]
    assert (clf.classes_.tolist(), clf.report_.labelled_rows) == (["bill", "c, d"], 40)


@pytest.mark.parametrize(
    "flags", [["--answers=a.csv", "--answers=b.csv"], ["--answers=a.csv,b.csv"]]
)
def test_every_sheet_is_used(ok, model, flags):
    Path("a.csv").write_text("id,class,answer\nrow-1,Adelie,no\nrow-2,Gentoo,no\n")
    Path("b.csv").write_text("id,label,answer\nrow-1,Gentoo,reject\nrow-3,Gentoo,accept\n")
    assert "3 complementary labels and 1 true label on 3 of" in ok("evaluate", model, NEW, *flags)
    ok("predict", model, NEW, *flags)
    ok("predict", model, NEW, "--out=plain.csv")
    given, plain = (pd.read_csv(name)[:3] for name in ("predictions.csv", "plain.csv"))
    assert given.p_Chinstrap[0] > plain.p_Chinstrap[0] and given.p_Gentoo[2] > plain.p_Gentoo[2]


def test_a_log_that_is_its_own_sheet_is_not_learned_by_heart(ok):
    log = cells(NEW).assign(id=range(86), annotator=["desk", "phone"] * 43, **{"class": "Adelie"})
    log["answer"] = log.pop("species") == "Adelie"
    log.to_csv("log.csv", index=False)
    said = ok("fit", "log.csv", "--answers=log.csv", "--ignore=id,answer", SPECIES, *INSTANT)
    assert "no inputs: 'id', 'class', 'answer', 'annotator'" in said
    assert cll_jax.load("model.cll").feature_names_in_.tolist() == cells(NEW).columns[1:].tolist()


def test_every_source_mixes_in_one_fit_and_none_becomes_an_input(ok):
    kinds = "--kind=not,answers,suggestions,rules,candidates"
    said = ok("simulate", NEW, "--label_column=species", kinds, "--num_rules=2")
    data, *flags = shlex.split(re.search("cll-jax fit (.*)", said)[1])
    cells(data).assign(shop=np.arange(86) % 40, truth=["Adelie"] + [""] * 85).to_csv(
        data, index=False
    )
    Path("about.csv").write_text("class,description\nGentoo,large\nAdelie,\nChinstrap,\n")
    flags += ["--group_column=shop", "--known_column=truth", "--trust_known"]
    ok("fit", data, *flags, "--class_descriptions=about.csv", *INSTANT)
    clf = cll_jax.load("model.cll")
    assert clf.classes_.tolist() == ["Gentoo", "Adelie", "Chinstrap"]
    assert clf.feature_names_in_.tolist() == cells(NEW).columns[1:].tolist()
    ok("predict", "model.cll", data, *flags)
    assert float(cells("predictions.csv").p_Adelie[0]) == 1
    ok("fit", LABELLED, "--not_column=not", *INSTANT)
    assert "Accuracy" in ok("evaluate", "model.cll", data, *flags)


def test_doubtful_answers(ok):
    cells(NEW).drop(columns="species").to_csv("data.csv", index=False)
    lines = ["row-1,a,yes", "row-1,b,yes", "row-2,a,no", "row-2,b,no", "row-3,a,yes", "row-4,c,?"]
    Path("sheet.csv").write_text("\n".join(["id,class,answer", *lines]))
    said = ok("fit", "data.csv", "--answers=sheet.csv", *INSTANT)
    assert "too few labels" in said
    report = cll_jax.load("model.cll").report_
    assert (report.label_counts, report.known_counts) == ((1, 1, 0), (1, 0, 0))


def test_simulate_draws_labels_as_documented(ok):
    truth = np.resize(["007", "NB", "a b", "x/y"], 8000)
    pd.DataFrame({"label": truth, "x": 1}).to_csv("data.csv", index=False)
    ok("simulate", "data.csv", "--label_column=label", "--noise_rate=0.3")
    marked = cells("marked.csv")
    assert marked.columns.tolist() == ["x", "not"]
    assert np.allclose(
        pd.crosstab(truth, marked["not"], normalize="index"), 0.3 - 0.2 * np.eye(4), atol=0.035
    )
    ok("simulate", "data.csv", "--label_column=label", "--per_row=3")
    left = [set(truth[:4]) - set(cell.split("|")) for cell in cells("marked.csv")["not"]]
    assert left == [{name} for name in truth]


def test_columns_can_be_ignored_declared_weighted_and_known(ok):
    frame = cells(LABELLED).assign(w=["0"] * 8 + ["1,5"] * 250, truth=["Adelie"] * 20 + [""] * 238)
    frame.to_csv("data.csv", index=False)
    flags = ["--ignore=Sex", "--categories=year", "--weight_column=w", "--known_column=truth"]
    ok(
        "fit",
        "data.csv",
        "--not_column=not",
        *flags,
        *INSTANT,
        "--class_shares=Gentoo=0.3,Adelie=0.5,Chinstrap=0.2",
    )
    clf = cll_jax.load("model.cll")
    kinds = {column.name: column.kind for column in clf.columns_}
    assert kinds["year"] == "category" and kinds["sex"] == "left out"
    assert not {"w", "truth", "not"} & set(kinds)
    assert (clf.report_.labelled_rows, clf.report_.known_counts) == (250, (12, 0, 0))
    assert clf.class_shares == pytest.approx([0.5, 0.2, 0.3])


@pytest.mark.parametrize(
    ("name", "label", "identifiers", "least"),
    [
        ("penguins-raw", "Species", ["Sample Number", "Individual ID"], 0.95),
        # The commonest class has 31% of the rows.
        ("yeast", "label", ["SequenceName"], 0.35),
    ],
)
def test_real_tables_through_simulate(ok, real_data, name, label, identifiers, least):
    path = real_data(f"tables/{name}.csv")
    ok("simulate", path, f"--label_column={label}")
    said = ok("fit", "marked.csv", "--not_column=not", *QUICK[:1])
    assert re.findall(r"(?m)^(.*?) +left out +an identifier", said) == identifiers
    clf, frame = cll_jax.load("model.cll"), pd.read_csv(path)
    assert np.mean(clf.predict(frame) == frame[label]) >= max(least, clf.report_.accuracy_bound.low)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv", "Say where the labels are"),
        ("fit absent.csv --not_column=not", "Cannot read absent.csv: No such file"),
        ("fit . --not_column=not", "is a folder"),
        ("fit data.csv --not_column=nut", "no column 'nut'. Did you mean 'not'"),
        ("fit data.csv --not_column=not --known_column=NOT", "must name different columns"),
        (
            "fit data.csv --not_column=not --classes=Adelie,Gentoo",
            r"'Chinstrap' in line \d+ of data",
        ),
        ("fit data.csv --not_column=not --ignore=ear", "no column 'ear'"),
        ("fit data.csv --not_column=not --weight_column=sex", "'male' in .*line 2 of data.csv"),
        ("fit data.csv --not_column=not --method=x", "Unknown method"),
        ("fit data.csv --not_column=not --decimal=x", "decimal must be"),
        ("fit data.csv --not_column=not --encoding=x", "cannot be read as x"),
        ("fit data.csv --not_column=not --out=data.csv", "would overwrite"),
        ("fit data.csv --not_column=not --out=p.csv", "--out is the model file"),
        ("fit data.csv --not_column=not --out=.", "is a folder"),
        ("fit data.csv --not_column=not --out=data.csv/m.cll", "not a folder"),
        ("fit data.csv --not_column=not --report=r.pdf", "must name an .html file"),
        ("fit data.csv --not_column=not --text_column=not", "cannot be an input and also hold"),
        ("fit data.csv --answers=maybe.csv,lost.csv --out=lost.csv", "would overwrite"),
        ("fit data.csv --answers=maybe.csv", "'maybe' in line 2 of maybe.csv must be yes, no"),
        ("fit data.csv --answers=lost.csv", "id '7' in line 2 of lost.csv is not in data.csv"),
        ("predict model.cll lost.csv", "no column 'island', 'bill_length_mm'"),
        ("predict data.csv model.cll", "data.csv is damaged, or is not a cll_jax model file"),
        ("predict model.cll data.csv --out=./data.csv", "would overwrite"),
        ("predict model.cll data.csv --out=p.doc", "must end in .csv"),
        ("predict model.cll data.csv --not_column=sex", "'male' in line 2 of data.csv is not one"),
        ("predict model.cll data.csv --min_confidence=90", "must be from 0 to 1"),
        ("evaluate model.cll data.csv", "Say where the labels are"),
        ("ask data.csv", "--classes is missing"),
        ("ask data.csv --classes=a", "at least 2 classes"),
        ("ask data.csv --classes=a,b --per_row=3", "per_row must be from 1 to 2"),
        ("simulate data.csv --label_column=island", "has a column 'not' already"),
        ("simulate data.csv --label_column=not --noise_rate=0.7", "must be below 0.6667"),
        ("simulate data.csv --label_column=not --per_row=3", "1 to 2 labels"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(cli, model, tmp_path, command, message):
    files = {
        "data.csv": LABELLED.read_bytes(),
        "model.cll": model.read_bytes(),
        "maybe.csv": b"id,class,answer\nrow-1,a,maybe\n",
        "lost.csv": b"id,class,answer\n7,a,no\n",
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
    status, _, err = cli(*command.split())
    assert status == 2 and err.count("error: ") == 1 and re.search(message, err), err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
