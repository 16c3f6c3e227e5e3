import pytest

from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.metrics.programs import ProgramMetrics
from vqa_core.program import parse_program
from vqa_core.question import Choices, Question
from vqa_core.record import Record, Status


def score(questions, answers, choices=None):
    metric = GQAMetrics({question.id: question for question in questions}, choices)
    for key, answer in answers:
        metric.update([Record(key, answer, Status.OK)])
    return metric.compute()


def test_gqa_metrics_by_hand():
    questions = [
        Question("a", "i", "One two?", "red", structural_type="query", group="color", entailed=("a", "b", "d", "x")),
        Question("b", "i", "One two?", "blue", structural_type="query", group="color"),
        Question("c", "i", "One?", "shape", structural_type="compare", detailed_type="twoCommon"),
        Question("d", "i", "One?", "café", is_balanced=False),
    ]
    choices = {"a": Choices(("red",), ()), "b": Choices(("blue",), ("blue",)), "c": Choices((), ())}
    answers = [("a", "red"), ("b", "red"), ("c", "shape"), ("d", "café"), ("a", "red")]
    scores = score(questions, answers, choices)
    assert {
        name: value
        for name, value in scores.items()
        if not name.startswith("by_") and not name.endswith(("_error", "_interval"))
    } == pytest.approx(
        {
            "accuracy": 200 / 3,
            "questions": 3,
            "binary": 100,
            "open": 50,
            "validity": 200 / 3,
            "plausibility": 100 / 3,
            "consistency": 50,
            "consistency_coverage": 200 / 3,
            "distribution": 0.02,
            "grounding": None,
        }
    )
    assert scores["by_words"] == {"1": [100, 1], "2": [50, 2]}


def test_what_the_data_cannot_give_is_none_and_no_answer_is_wrong():
    scores = score([Question("a", "i", "Why?", "fun")], [("a", None)])
    assert {name for name, value in scores.items() if value is not None} == {"accuracy", "questions", "by_words"}
    assert scores["accuracy"] == 0
    unlabelled = score([Question("a", "i", "Why?")], [("a", "yes")])
    assert (unlabelled["accuracy"], unlabelled["questions"]) == (None, 1)


def test_program_metrics_by_hand():
    gold = parse_program("select: cup -> filter color: red -> exist")
    parsed = [
        "select: cup -> filter color: red -> exist",
        "select: mug -> filter: red",
        "select: cup -> filter color: red -> exist -> and",
    ]
    metric = ProgramMetrics({str(i): Question(str(i), "i", "", None, gold) for i in range(3)})
    metric.update([Record(str(i), None, Status.OK, parse_program(text)) for i, text in enumerate(parsed)])
    assert {
        name: value for name, value in metric.compute().items() if not name.endswith(("_error", "_interval"))
    } == pytest.approx(
        {
            "operation_accuracy": 700 / 9,
            "argument_accuracy": 700 / 9,
            "function_accuracy": 600 / 9,
            "program_accuracy": 100 / 3,
        }
    )
