"""Several people get different questions, and every answer counts exactly once."""

import contextlib
import random
import time
from pathlib import Path

import pytest

import cll_jax
from cll_jax.labels.statements import Origin
from cll_jax.questions.page.dealer import Dealer
from cll_jax.questions.page.sheet import AnswerSheet


@contextlib.contextmanager
def dealing(questioner):
    with contextlib.closing(AnswerSheet("answers.csv")) as sheet:
        yield Dealer(questioner, sheet, "random")


def give(dealer, question, answer="no", named=None):
    line = {"id": f"b{question.row}", "class": question.name, "answer": answer}
    dealer.answer(question.ticket, line | {"annotator": "", "chosen": question.chosen}, named)


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_answers_repeats_undos_and_restarts_leaves_the_right_sheet(
    seed, questioner, on_disk
):
    generator, expected, shown = random.Random(seed), {}, {}
    for _ in range(3):
        with dealing(asker := questioner()) as dealer:
            for _ in range(12):
                seat = generator.choice("abc")
                # A page that outlived a restart answers the question that it still shows.
                question = shown.get(seat) or dealer.hand(seat, seat)[0]
                is_undo = bool(expected) and generator.random() < 0.25
                if is_undo:
                    expected.pop(ticket := generator.choice(list(expected)))
                else:
                    expected[question.ticket] = answer = generator.choice(["yes", "no", "no"])
                for _ in range(generator.randint(1, 2)):
                    dealer.undo(ticket, seat) if is_undo else give(dealer, question, answer)
                hands = {each: dealer.hand(each, each) for each in "abc"}
                shown = {each: hand[0] for each, hand in hands.items()}
                held = [question for hand in hands.values() for question in hand]
                assert len(set(held)) == len(held)
                assert {line["page_ticket"]: line["answer"] for line in on_disk()} == expected
                assert len(on_disk()) == asker.progress.answers == len(expected)


def test_undo_brings_the_question_back_and_a_late_copy_of_the_answer_is_ignored(
    questioner, on_disk
):
    with dealing(questioner()) as dealer:
        first, second = dealer.hand("a", "")
        give(dealer, first, "skip")
        dealer.undo(first.ticket, "a")
        give(dealer, first, "skip")
        assert on_disk() == []
        assert dealer.hand("a", "") == [first, second]
        give(dealer, dealer.hand("a", "")[0], "yes")
    assert [line["answer"] for line in on_disk()] == ["yes"]


def test_the_questions_of_someone_who_has_gone_go_to_the_others(questioner, monkeypatch):
    with dealing(questioner()) as dealer:
        hands = [dealer.hand(seat, f"desk {seat}") for seat in "abcdef"]
        assert dealer.hand("g", "") == []
        dealer.leave("a")
        assert {each.row for each in dealer.hand("g", "")} == {each.row for each in hands[0]}
        assert dealer.others("g") == [f"desk {seat}" for seat in "bcdef"]
        later = time.monotonic() + 3600
        monkeypatch.setattr("cll_jax.questions.page.dealer.time.monotonic", lambda: later)
        assert len(dealer.hand("h", "")) == 2 and dealer.others("h") == []


def test_the_unanswered_questions_of_a_sheet_come_first(questioner, on_disk):
    Path("answers.csv").write_text(
        "id,class,answer,chosen\nb3,GULL,,audit\nb4,wren,no,\nB5,goose,,"
    )
    with dealing(questioner()) as dealer:
        dealer.hand("a", "")
        dealer.leave("a")
        hand = dealer.hand("b", "")
        assert [(q.row, q.name, q.chosen) for q in hand] == [
            (3, "gull", "audit"),
            (5, "goose", "random"),
        ]
        give(dealer, hand[1], "yes")
    assert [line["answer"] for line in on_disk()] == ["", "no", "yes"]


def test_a_questioner_that_serves_a_second_page_counts_no_answer_twice(questioner):
    asker = questioner()
    for count in (1, 2, 3):
        with dealing(asker) as dealer:
            give(dealer, dealer.hand("a", "")[0])
        assert asker.progress.answers == count


@pytest.mark.parametrize(
    "classes",
    [
        [0, 1, 2],
        ["Y", "N", "skip"],
        ["a|b", "a", "b"],
        ["=A1", "-ve", "-1"],
        ['a, "b"', "[c]", "é;"],
    ],
)
@pytest.mark.filterwarnings("error::cll_jax.InputWarning")
def test_any_class_can_be_named(classes, questioner):
    with dealing(asker := questioner(classes)) as dealer:
        for name in classes:
            give(dealer, dealer.hand("a", "")[0], "", named=str(name))
    from_file = cll_jax.read_labels(asker.table, answers="answers.csv", classes=classes)
    with dealing(resumed := questioner(classes)):
        for said in (labels.statements for labels in (from_file, asker.labels, resumed.labels)):
            assert sorted(said.label[said.origin == Origin.NAMED]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("b99,wren,no", "'b99' in line 2"),
        ("b1,owl,no", "'owl' in line 2"),
        ("b99,wren,", "No line of answers.csv is about a row"),
        ("b1,wr", "'wr' in line 2"),
        ("b1,wren,ye", "'ye' in line 2"),
    ],
)
def test_a_sheet_that_is_cut_off_or_about_other_rows_is_refused(line, message, questioner):
    Path("answers.csv").write_text(text := f"id,class,answer\n{line}\n")
    with pytest.raises(cll_jax.InputError, match=message), dealing(questioner()):
        pass
    assert Path("answers.csv").read_text() == text


def test_after_a_restart_each_page_keeps_its_questions(questioner):
    with dealing(questioner()) as dealer:
        hands = {seat: dealer.hand(seat, seat) for seat in "abc"}
        give(dealer, hands["a"].pop(0))
    with dealing(questioner()) as dealer:
        assert dealer.others("d") == []
        newcomer = dealer.hand("d", "")
        for seat in "cba":
            kept = dealer.hand(seat, seat)[: len(hands[seat])]
            assert [each.ticket for each in kept] == [each.ticket for each in hands[seat]]
            assert not set(kept) & set(newcomer)


def test_an_edit_in_a_spreadsheet_reaches_the_model_and_a_faulty_one_waits(questioner, on_disk):
    with dealing(asker := questioner()) as dealer:
        give(dealer, dealer.hand("a", "")[0])
        text = Path("answers.csv").read_text()
        Path("answers.csv").write_text(text.replace(",no,", ",nope,"))
        give(dealer, dealer.hand("a", "")[0])
        assert [line["answer"] for line in on_disk()] == ["nope"]
        Path("answers.csv").write_text(text.replace(",no,", ",yes,"))
        dealer.hand("a", "")
        assert [line["answer"] for line in on_disk()] == ["yes", "no"]
        assert asker.labels.statements.yes.tolist() == [True, False]
