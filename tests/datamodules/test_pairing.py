"""Which of a file's cells are taken as the answers to which questions."""

import json

import openpyxl
import pytest

from datamodules.custom import Custom
from datamodules.datamodule import DataModule
from datamodules.reader import Reader
from lightning_modules.predictions import Predictions
from vqa_core.errors import InputError

QUESTIONS = "question,image,answer\nIs it day?,a,yes\nWhat flies?,b,owl\n"
WRONG = {"1": "no", "2": "bat"}


@pytest.fixture
def answers(tmp_path):
    def read(content, questions=QUESTIONS, name="p.txt", **columns):
        (tmp_path / "q.csv").write_text(questions)
        if content:
            text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
            (tmp_path / name).write_text(text)
        return Predictions(DataModule(Custom(tmp_path / "q.csv"), split="custom"), tmp_path / name, columns).answers

    return read


@pytest.mark.parametrize("name", ["model_output", "predicted", "pred_answer", "generated_text", "Predicted Label"])
def test_the_gold_column_beside_the_predictions_is_not_scored(answers, name):
    assert answers(f"id,answer,{name}\n1,yes,no\n2,owl,bat") == WRONG


def test_gold_beside_a_column_of_any_other_name_is_refused(answers):
    content = "id,answer,my_net\n1,yes,no\n2,owl,bat"
    with pytest.raises(InputError, match="both `answer` and `my_net`"):
        answers(content)
    assert answers(content, prediction="my_net") == WRONG
    assert answers("id,answer,seconds\n1,no,3\n2,bat,4") == WRONG


def test_a_row_without_its_prediction_does_not_fall_back_on_gold(answers):
    rows = [{"id": 1, "answer": "yes"}, {"id": 2, "answer": "owl", "prediction": "bat"}]
    assert answers(rows) == {"1": None, "2": "bat"}


def test_rows_without_ids_pair_by_order_only_if_the_texts_agree(answers):
    rows = [{"prompt": "Is it day?\nBe brief.", "text": "no"}, {"prompt": "What flies?", "text": "bat"}]
    assert answers(rows) == WRONG
    with pytest.raises(InputError, match="no column of ids"):
        answers(rows[::-1])


def test_ids_that_belong_to_other_questions_are_not_trusted(answers):
    rows = [{"id": 2, "prompt": "What flies?", "text": "bat"}, {"id": 1, "prompt": "What flies?", "text": "no"}]
    with pytest.raises(InputError, match="do not number their questions alike"):
        answers(rows)
    both_sets = [("What flies?", "x"), ("What swims?", "x"), ("Is it day?", "no"), ("What flies?", "bat")]
    assert answers([{"id": n, "prompt": q, "text": a} for n, (q, a) in enumerate(both_sets, 1)]) == WRONG


def test_the_column_of_ids_with_the_same_name_is_the_one_that_counts(answers):
    questions = "question_id,id,question,image\n1,2,Is it day?,a\n2,1,What flies?,b"
    assert answers("id,prediction\n1,bat\n2,no", questions) == WRONG


def test_lmms_evals_samples_without_their_documents(answers):
    rows = [
        {"doc_id": 1, "input": "What flies?", "target": "owl", "resps": [["a bat"]], "filtered_resps": ["bat"]},
        {"doc_id": 0, "input": "Is it day?", "target": "yes", "resps": [["No!"]], "filtered_resps": ["no"]},
    ]
    assert answers(rows) == WRONG


def test_vlmevalkits_results(answers, tmp_path):
    book = openpyxl.Workbook()
    rows = [[0, "Which door?", "B", "A", "B", "A"], [1, "What flies?", "owl", "bat", "A", "B"]]
    for row in (["index", "question", "A", "B", "answer", "prediction"], *rows):
        book.active.append(row)
    book.save(tmp_path / "p.xlsx")
    questions = "index,question,A,B,answer,image\n" + "\n".join(",".join(map(str, row)) for row in rows)
    assert answers(None, questions, "p.xlsx") == {"0": "B", "1": "bat"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,text\n1,Is it day?\n2,What flies?", "`text` holds the questions"),
        ('{"1": "no", "2": "bat", "1": "yes"}', "the key `1` twice"),
        ("id,prediction,prediction\n1,no,yes\n2,bat,bat", r"both `prediction` and `prediction\.1`"),
        ("id,prediction\n0,no\n1,bat", "no prediction for 1 of the 2"),
    ],
)
def test_what_would_give_a_wrong_score_is_refused(answers, content, message):
    with pytest.raises(InputError, match=message):
        answers(content)


def test_a_verdict_is_submitted_without_its_reason(tmp_path):
    replies = ["Yes, it is.", "No there is not", "No parking.", "Yes and no"]
    assert list(map(Reader(tmp_path).tidy_prediction, replies)) == ["yes", "no", "no parking", "yes and no"]
