"""How answers to a user's own questions are read and scored."""

import pytest

from vqa_core.metrics.custom import POPE, CustomMetrics, among_choices, normalised
from vqa_core.question import Question
from vqa_core.record import Record, Status


def credit(text, gold, answer, **fields):
    return CustomMetrics.credit(Question("1", "a", text, gold, answers=(gold,), **fields), answer)


def scores(golds, answers):
    questions = {str(n): Question(str(n), str(n), "Is it?", gold[0], answers=gold) for n, gold in enumerate(golds)}
    return CustomMetrics(questions).score([Record(str(n), answer, Status.OK) for n, answer in enumerate(answers)])


@pytest.mark.parametrize(
    "pair", [("B", "B-"), ("A+", "A-"), ("AB-", "AB"), ("1/2", "1-2"), ("1:2", "1 2"), ("0,125", "125"), ("-3", "3")]
)
def test_a_mark_that_changes_the_meaning_counts(pair):
    assert normalised(pair[0]) != normalised(pair[1])


@pytest.mark.parametrize("pair", [("0,125", "0.125"), ("1 - 2", "1\N{EN DASH}2"), ("½", "1/2"), ("red</s>", "Red")])
def test_marks_that_do_not_change_it(pair):
    assert normalised(pair[0]) == normalised(pair[1])


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        *[("Yes, two of them.", "yes"), ("no it is not", "no"), ("**No**. Look again", "no"), ("Answer: yes", "yes")],
        *[("1", "yes"), ("0", "no"), ("False.", "no")],
        *[("yes and no", None), ("No idea", None), ("nobody", None), ("It is hard to say", None), ("", None)],
    ],
)
def test_a_sentence_answers_a_yes_no_question(answer, verdict):
    for gold in ("yes", "no"):
        assert credit("Is it wet?", gold, answer) == (gold == verdict)


def test_an_open_question_takes_no_verdict():
    assert not credit("What does the sign say?", "no", "no parking")
    assert not credit("How many dogs are there?", "1", "yes")


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [("There is no dog here.", "no"), ("I can not see one", "no"), ("A dog sits there. It is not big.", "yes")],
)
def test_popes_rule_reads_other_sentences(answer, verdict):
    assert credit("Is there a dog?", verdict, answer, detailed_type=POPE)
    assert not credit("Is there a dog?", verdict, answer)


@pytest.mark.parametrize("answer", ["B", "(b)", "The answer is B.", "Answer: (B) soup", "B. It is hot", "Option B"])
def test_ways_to_name_a_choice(answer):
    assert among_choices(answer, ("pizza", "soup")) == "soup"


def test_choices_that_are_alike_are_told_apart():
    assert not credit("Which?", "the cat", "A", choices=("a cat", "the cat"))
    assert credit("Which?", "the cat", "B", choices=("a cat", "the cat"))


def test_yes_no_scores_by_hand():
    golds = [(gold,) for gold in ("yes", "yes", "yes", "yes", "no", "no", "no", "no")]
    result = scores(golds, ["yes", "yes", "no", None, "yes", "no", "no", None])
    expected = {"accuracy": 50, "precision": 200 / 3, "recall": 50, "f1": 400 / 7, "yes_ratio": 37.5}
    assert {name: result[name] for name in expected} == pytest.approx(expected)
    assert scores(golds, ["no"] * 8)["precision"] == 0
    assert "f1" not in scores([("yes",), ("red",)], ["yes", "red"])


def test_ten_annotators_give_vqas_soft_score_too():
    result = scores([("red",) * 8 + ("pink",) * 2], ["Pink"])
    assert (result["accuracy"], result["vqa_accuracy"]) == pytest.approx((100, 60))
