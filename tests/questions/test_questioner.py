"""Asking and telling, as a program or a page does it."""

import concurrent.futures
import dataclasses
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import cll_jax
from cll_jax import InputError, Questioner
from cll_jax.labels.mentions import QuestionKey
from cll_jax.questions.quick_model import QuickModel

CLASSES = ["ant", "bee", "cat", "dog"]


@pytest.fixture(scope="module")
def x(blobs):
    return blobs["x_train"]


@pytest.fixture(scope="module")
def truth(blobs):
    return np.array(CLASSES)[blobs["y_train"]]


def answered(sheet, truth):
    return sheet.assign(answer=np.where(sheet["class"] == truth[sheet.index], "yes", "no"))


def play(questioner, truth, rounds, count, choose="informative"):
    sheets = []
    for _ in range(rounds):
        sheets.append(answered(questioner.ask(count, choose), truth))
        questioner.tell(sheets[-1])
    return pd.concat(sheets)


def lines(rows, classes, answer, **columns):
    ids = [f"row-{row + 1}" for row in rows]
    return pd.DataFrame({"id": ids, "class": classes, "answer": answer, **columns})


def test_chosen_questions_beat_random_ones_when_classes_are_many():
    generator = np.random.default_rng(0)
    y = np.arange(600) % 12
    x = 2.5 * generator.normal(size=(12, 8))[y] + generator.normal(size=(600, 8))
    job = cll_jax.simulate_questions(x, y, 120, per_round=20)
    last = job.accuracy.loc[120]
    assert last["chosen"] > 0.9 > 0.75 > last["random"]
    assert last["full"] > 0.9
    assert len(job.sheet) == 120
    assert not job.sheet["id"].isin([f"row-{row + 1}" for row in job.held_out]).any()
    assert [len(line.get_xdata()) for line in job.plot().axes[0].lines] == [6, 6, 6]


def test_a_whole_job_repeats_nothing_audits_a_share_and_notices_when_it_is_done(x, truth):
    questioner = Questioner(x, CLASSES)
    first = play(questioner, truth, 1, 24)
    assert set(first["chosen"]) == {"informative"}
    assert not questioner.progress.stalled
    later, settled = [], set(first.index[first["answer"] == "yes"])
    for _ in range(4):
        later.append(play(questioner, truth, 1, 60))
        assert settled.isdisjoint(later[-1].index)
        settled |= set(later[-1].index[later[-1]["answer"] == "yes"])
    assert not pd.concat([first, *later]).duplicated(["id", "class"]).any()

    assert (questioner.predict() == truth).mean() > 0.99
    progress, audits = questioner.progress, pd.concat(later).query("chosen == 'audit'")
    audits = audits[[not QuestionKey.read(key).is_control for key in audits["question_key"]]]
    assert (progress.answers, progress.audits, progress.missing_classes) == (264, len(audits), ())
    exact = stats.binomtest(sum(audits["answer"] == "yes"), len(audits))
    assert 17 <= len(audits) <= 19 and progress.accuracy.value == exact.statistic
    assert progress.accuracy.low <= exact.proportion_ci().low
    assert progress.accuracy.high == pytest.approx(exact.proportion_ci().high)
    assert progress.stalled
    assert "more may not help" in str(progress)


def test_the_accuracy_is_that_of_the_latest_audits_with_the_earlier_ones_beside_it(x):
    questioner = Questioner(x, CLASSES)
    keys = [str(QuestionKey(questioner._pool.quick_mark, turn)) for turn in range(84)]
    questioner.tell(lines(range(4), "ant", "no", chosen="audit", question_key=keys[:4]))
    assert questioner.progress.accuracy is None
    said = ["no", "yes"] * 20 + ["no"] * 4 + ["yes"] * 36
    sheet = lines(range(99, 19, -1), "ant", said, chosen="audit", question_key=keys[4:])
    questioner.tell(sheet.sort_values("answer"))
    questioner.tell(lines(range(100, 200), "ant", "no", chosen="informative"))
    progress = questioner.progress
    assert (progress.earlier_accuracy.value, progress.accuracy.value) == (0.5, 0.9)
    assert progress.missing_classes == ("bee", "cat", "dog")


def test_a_row_whose_other_classes_are_all_denied_has_found_its_class(x):
    questioner = Questioner(x, CLASSES)
    questioner.tell(lines([0, 0, 0, 1, 1, 1], ["ant", "cat", "dog", "ant", "ant", "bee"], "no"))
    assert questioner.progress.missing_classes == ("ant", "cat", "dog")


def test_audits_stay_fair_after_the_hard_rows_have_been_asked_about():
    generator = np.random.default_rng(0)
    y = np.arange(3000) % 2
    x = generator.normal(size=(3000, 2)) + np.c_[1.7 * y, 0 * y]
    questioner = Questioner(x, [0, 1])
    asked = play(questioner, y, 3, 400)
    audit = questioner.ask(300, "audit")
    assert not audit.index.isin(asked.index).any()
    margins = np.abs(x[:, 0] - 1.7 / 2)
    assert stats.ks_2samp(margins[audit.index], margins).pvalue > 0.05
    assert stats.ks_2samp(np.delete(margins, asked.index), margins).pvalue < 0.05


def test_of_settled_rows_only_those_with_a_doubtful_yes_get_a_second_opinion(x, truth):
    questioner, wrong = Questioner(x, CLASSES), np.arange(600) < 60
    said = np.where(wrong, np.roll(truth, 1), truth)
    questioner.tell(lines(range(600), said, "yes", chosen="informative"))
    sheet = questioner.ask(24).query("chosen == 'informative'")
    assert len(sheet) > 10
    assert wrong[sheet.index].all()


@pytest.mark.parametrize("choose", ["informative", "audit", "random"])
def test_pending_skipped_and_weightless_rows_are_left_alone(x, truth, choose):
    labels = cll_jax.read_labels(x, known=[*truth[:8], *[None] * 592])
    labels = dataclasses.replace(labels, weights=1.0 * (np.arange(600) < 500))
    questioner = Questioner(x, labels=labels)
    questioner.tell(lines(range(400, 500), "ant", "skip"))
    first, second = questioner.ask(150, choose), questioner.ask(150, choose, refit=False)
    assert len(first) == len(second) == 150
    assert set(first.index).isdisjoint(second.index)
    # An audit that passed over the skipped rows would be too easy.
    assert max(*first.index, *second.index) < (500 if choose == "audit" else 400)


def test_single_questions_follow_a_row_and_still_hold_audits(x, truth):
    questioner, sheets = Questioner(x, CLASSES), []
    for turn in range(48):
        sheets.append(answered(questioner.ask(1, refit=turn % 8 == 0), truth))
        questioner.tell(sheets[-1])
    assert sheets[0]["answer"].item() == "yes" or sheets[1].index == sheets[0].index
    assert pd.concat(sheets)["chosen"].value_counts().to_dict() == {"informative": 44, "audit": 4}
    assert (questioner.predict() == truth).mean() > 0.99


@pytest.mark.parametrize("choose", ["informative", "audit", "random"])
def test_the_questions_run_out_without_a_repeat(choose):
    x, truth = np.arange(12.0)[:, None], np.repeat(CLASSES[:3], 4)
    asked = play(questioner := Questioner(x, CLASSES[:3]), truth, 8, 10, choose)
    assert questioner.ask(10, choose).empty
    assert not asked.duplicated(["id", "class"]).any()
    assert asked["id"].nunique() == 12


def test_random_questions_are_uniform_and_reach_every_row_before_any_twice(x):
    questioner = Questioner(x, CLASSES)
    questioner.tell(first := questioner.ask(400, "random").assign(answer="no"))
    asked = pd.concat([first, questioner.ask(300, "random")])
    assert asked["id"].value_counts().value_counts().to_dict() == {1: 500, 2: 100}
    assert stats.chisquare(asked["class"].value_counts()).pvalue > 0.01


def test_a_job_that_resumes_from_its_sheets_asks_what_it_would_have_asked(x, truth, tmp_path):
    questioner = Questioner(x, CLASSES, random_state=3)
    play(questioner, truth, 2, 20).to_csv(tmp_path / "answers.csv", index=False)
    resumed = Questioner(x, CLASSES, random_state=3)
    resumed.tell(tmp_path / "answers.csv")
    pd.testing.assert_frame_equal(resumed.ask(20), questioner.ask(20))


@given(
    st.lists(
        st.tuples(
            st.integers(0, 5),
            st.sampled_from(CLASSES),
            st.sampled_from(["yes", "No", "skip", "", "bee"]),
            st.sampled_from(["random", "informative", "audit", ""]),
            st.sampled_from(["desk 1", "Desk 1", "desk 2"]),
        ),
        max_size=12,
    )
)
@pytest.mark.filterwarnings("ignore::cll_jax.InputWarning")
def test_what_is_told_is_what_fit_reads_and_can_all_be_taken_back(cells):
    sheet = pd.DataFrame(cells, columns=["id", "class", "answer", "chosen", "annotator"])
    table = pd.DataFrame({"id": range(6), "size": range(6)})
    questioner = Questioner(table, CLASSES)
    questioner.tell(sheet)

    def said(labels):
        names = [labels.sources[source].lower() for source in labels.statements.source]
        return sorted(zip(*labels.statements._replace(source=names), strict=True))

    read = cll_jax.read_labels(table, answers=sheet, classes=CLASSES)
    assert said(questioner.labels) == said(read)
    assert "id" in questioner.labels.columns
    questioner.forget(sheet[sheet["answer"] != ""])
    assert (questioner.progress.answers, said(questioner.labels)) == (0, [])


def test_an_answer_that_is_taken_back_is_unlearned(x, truth):
    questioner = Questioner(x, CLASSES)
    questioner.tell(lines(range(4), truth[:4], "yes"))
    before = questioner.predict()
    questioner.tell(mistakes := lines(range(4, 80), "ant", "yes"))
    assert (questioner.predict() != before).any()
    questioner.forget(mistakes)
    assert (questioner.predict() == before).all()


def test_questions_are_given_out_while_another_thread_fits(x, truth, monkeypatch):
    questioner = Questioner(x, CLASSES)
    play(questioner, truth, 1, 10)
    started, may_finish, fit = threading.Event(), threading.Event(), QuickModel.fit

    def slow_fit(self, labels):
        started.set()
        assert may_finish.wait(60)
        return fit(self, labels)

    monkeypatch.setattr(QuickModel, "fit", slow_fit)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        refitting = pool.submit(questioner.refit)
        assert started.wait(60)
        questioner.tell(answered(questioner.ask(5, refit=False), truth))
        assert questioner.progress.answers == 15
        may_finish.set()
        refitting.result()


def test_rules_and_candidates_guide_the_first_questions(x, truth):
    others = np.roll(truth, 1), np.roll(truth, 2)
    rule = np.where(np.arange(600) % 8 < 4, others[1], None)
    labels = cll_jax.read_labels(
        x, candidates=list(zip(truth, others[0], strict=True)), rules={"rule": rule}
    )
    sheet = Questioner(x, labels=labels).ask(40)
    assert (
        (sheet["class"] == truth[sheet.index]) | (sheet["class"] == others[0][sheet.index])
    ).all()


def test_class_names_give_the_first_questions_about_texts():
    words = ["refund", "password", "delivery"]
    texts = [f"my {word} problem number {number}" for number in range(30) for word in words]
    sheet = Questioner(texts, words, encoder="tfidf").ask(12)
    assert all(name in texts[row] for row, name in sheet["class"].items())


def test_rows_that_share_an_id_are_asked_about_once_and_shown_columns_keep_apart():
    table = pd.DataFrame({"id": [7, 8, 7, 9], "chosen": list("abac")})
    sheet = Questioner(table, CLASSES, show="chosen").ask(3, "random").sort_index()
    assert sheet.index.tolist() == [0, 1, 3]
    assert (sheet["chosen"].tolist(), sheet.iloc[:, 4].tolist()) == (["random"] * 3, list("abc"))


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda q: q.ask(0), "n must be a whole number"),
        (lambda q: q.ask(1, "best"), "choose"),
        (lambda q: q.tell([1]), "must be a DataFrame or a file"),
        (lambda q: q.tell(lines([600], "ant", "no")), "'row-601' in .* cannot be found"),
        (lambda q: q.tell(lines([0, 1], ["ant", "eel"], "no")), "'eel'.* not one of the classes"),
        (lambda q: q.tell(lines([0, 1], "ant", ["no", "maybe"])), "'maybe'"),
        (lambda q: q.forget(lines([0], "ant", "no")), "no such answer about 'row-1'"),
        (lambda q: Questioner([[1], [2]]), "Give all the classes"),
        (lambda q: Questioner([[1]], CLASSES), "at least 2 rows"),
        (lambda q: Questioner([[1], [2]], CLASSES, ["ant", "bee"]), "must come from read_labels"),
        (lambda q: Questioner([[1], [2]], labels=q.labels), "600 entries"),
        (lambda q: cll_jax.simulate_questions([[1], [2]], "ab"), "one entry for each row"),
        (lambda q: cll_jax.simulate_questions([[1], [2]], [0, 1]), "at least 5 rows"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(x, act, message):
    questioner = Questioner(x, CLASSES)
    with pytest.raises(InputError, match=message):
        act(questioner)
    assert questioner.progress.answers == 0


def test_audits_fall_to_people_at_random(blobs):
    questioner = cll_jax.Questioner(blobs["x_train"], range(4))
    questioner.tell(pd.DataFrame({"id": [0], "class": 0, "answer": "yes"}))
    turns = np.flatnonzero(questioner.ask(240)["chosen"] == "audit")
    assert 19 <= len(turns) <= 21 and set(turns % 3) == {0, 1, 2}


def test_a_question_that_was_answered_by_a_name_does_not_come_again():
    questioner = cll_jax.Questioner(np.arange(6.0)[:, None], ["ant", "bee", "cat"])
    asked = []
    while len(sheet := questioner.ask(1)):
        asked.append((sheet.index[0], sheet["class"].iloc[0]))
        questioner.tell(sheet.assign(answer="bee" if asked[-1][1] == "ant" else "ant"))
    assert len(set(asked)) == len(asked) >= 6


@pytest.mark.parametrize("choose", ["random", "informative"])
def test_the_copies_of_a_skipped_row_are_left_alone(choose):
    texts = ["this message was deleted"] * 100 + [
        f"a red or blue note {i % 5} {i}" for i in range(20)
    ]
    table = pd.DataFrame({"text": texts, "id": range(120)})
    questioner = cll_jax.Questioner(table, ["red", "blue"], text_column="text", encoder="tfidf")
    questioner.tell(pd.DataFrame({"id": [0], "class": "red", "answer": "skip"}))
    assert questioner.ask(15, choose).index.min() >= 100
