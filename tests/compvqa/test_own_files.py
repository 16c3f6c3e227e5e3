"""People's own benchmarks and prediction files, and the scores that they get."""

import json
import unicodedata

import pytest
from PIL import Image

from datamodules.custom import Custom
from datamodules.formats.prediction_files import PredictionFile
from datamodules.nlvr2 import NLVR2
from datamodules.splits import Split
from tests.data import split_of
from vqa_core.errors import InputError
from vqa_core.metrics.custom import among_choices, normalised

ROWS = [
    ["id", "question", "image", "answer", "choices", "category", "source"],
    ["1", "Combien de crêpes, là?", "shots/été.jpg", "2|a pair", "", "count", "me"],
    ["2", '"Open" is on which door?', "shots/b.png", "B", "left|right", "reading", ""],
]
QUOTED = [['"' + cell.replace('"', '""') + '"' for cell in row] for row in ROWS]
FORMS = {
    "commas.csv": "\n".join(map(",".join, QUOTED)).encode(),
    "excel.csv": "\r\n".join(["sep=;", "My quiz;;;", "", *map(";".join, QUOTED)]).encode("cp1252"),
    "unicode.txt": "\r\n".join(map("\t".join, ROWS)).encode("utf-16"),
    "old-mac.tsv": "\r".join(
        map("\t".join, [[name.upper() for name in ROWS[0][:-1]] + ["source"], *ROWS[1:]])
    ).encode(),
    "lines.jsonl": "\n".join(json.dumps(dict(zip(ROWS[0], row, strict=True))) for row in ROWS[1:]).encode("utf-8-sig"),
    "lists.json": json.dumps(
        [
            dict(zip(ROWS[0], ROWS[1], strict=True)) | {"id": 1, "answer": [2.0, "a pair"], "choices": None},
            dict(zip(ROWS[0], ROWS[2], strict=True)) | {"answer": "Right", "choices": ["left", "right"]},
        ],
        indent=2,
    ).encode(),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shots").mkdir()
    Image.new("RGB", (30, 20)).save(tmp_path / "shots" / "été.jpg")
    Image.new("RGB", (3000, 1)).save(tmp_path / "shots" / "b.png")
    (tmp_path / "shots" / "b.txt").write_text("a caption")
    return tmp_path


def read_predictions(path):
    return {row.id: row.answer for row in PredictionFile(path).rows}


def own(path, content):
    """Writes a file of questions, and returns the whole of it as a split."""
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Split(Custom(path), "custom")


@pytest.mark.parametrize("name", FORMS)
def test_however_it_is_saved_it_reads_the_same(folder, name):
    read = [
        (q.id, q.text, q.answers, q.choices, q.category, q.columns) for q in own(folder / name, FORMS[name]).questions
    ]
    assert read == [
        ("1", ROWS[1][1], ("2", "a pair"), (), "count", {"source": "me"}),
        ("2", ROWS[2][1], ("right",), ("left", "right"), "reading", None),
    ]


def test_it_is_scored_by_category_and_its_columns_reach_the_records(commands, folder):
    own(folder / "q.csv", FORMS["commas.csv"])
    (folder / "p.json").write_text('{"1": "Two.", "2": "(a)"}')
    run = commands.evaluate(
        "method=predictions", "data=custom", f"data.root={folder}", f"predictions={folder / 'p.json'}"
    )
    assert commands.read(run, "metrics.json")["by_category"] == {"count": [100, 1], "reading": [0, 1]}
    assert commands.read(run, "records.jsonl")[0]["columns"] == {"source": "me"}
    assert "Accuracy by category" in (run / "report.html").read_text()


def test_a_method_is_held_to_the_choices(commands, folder, tiny_llm_options):
    own(folder / "q.csv", "question,image,choices\nWhich?,shots/été.jpg,Plum|Fig\nWhich?,shots/b.png,ab|cd")
    for options in (["method=direct", tiny_llm_options[1]], ["method=pyramidcoder", *tiny_llm_options]):
        first, second = commands.read(
            commands.evaluate(*options, "data=custom", f"data.root={folder}"), "records.jsonl"
        )
        assert first["answer"] in ("Plum", "Fig")
        assert second["answer"] in ("ab", "cd")


@pytest.mark.parametrize(
    "same",
    [
        ("Three", "3", "3.0", "three."),
        ("twenty-one", "21"),
        ("two hundred", "200"),
        ("1,000", "1000"),
        ("2,5", "2.50"),
        ("True", "yes!"),
        ("The T-shirt", "a t shirt"),
        ("McDonald's", "mcdonalds"),
    ],
)
def test_spellings_of_one_answer_are_equal(same):
    assert len(set(map(normalised, same))) == 1


def test_other_answers_are_not():
    others = ["A", "the", "", "?", "1.5", "15", "-15", "1 5", "c", "c++", "c#", "vitamin a", "vitamin", "10", "100"]
    assert len(set(map(normalised, others))) == len(others)
    choices = ("b", "fig", "a plum")
    assert [among_choices(text, choices) for text in ("B", "C.", "b) Fig", "plum", "b) plum", "d")] == [
        *("b", "a plum", "fig", "a plum", None, None)
    ]


@pytest.mark.parametrize(
    "typed", ["Shots\\ÉTÉ.JPG", unicodedata.normalize("NFD", "shots/été.jpg"), "shots/été.png", "./shots/été"]
)
def test_a_photos_name_as_people_type_it(folder, typed):
    photos = own(folder / "q.csv", f"question,image\nWhy?,{typed}\nHow?,shots/b").photos
    assert sorted(paths[0].name for paths in photos.values()) == ["b.png", "été.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,image,answer,Answers\nWhy?,a.jpg,x,y", "both `answer` and `Answers`"),
        ("question,image,answer,choices\nWhy?,a.jpg,z,x|y", "row 2: the answer is not one of the choices"),
        ("question,image\nWhy?,shots/b.gif", r"may be .*b\.jpg or .*b\.png"),
        (f"question,image\nWhy?,{'a' * 300}.jpg", "row 2 has 304 bytes in a file's name"),
        (f"id,question,image\n{'7' * 100_000},Why?,a.jpg", "row 2.* 100,000 characters in its id"),
        ('{"question": ' + "[" * 100_000, "nested"),
        ("PK\3\4\0\0", "not a text file"),
    ],
    ids=range(7),
)
def test_what_is_ambiguous_or_too_large_is_named(folder, text, message):
    (folder / "shots" / "b.jpg").touch()
    with pytest.raises(InputError, match=message):
        _ = own(folder / "q.csv", text).photos


def test_a_path_that_reads_as_an_interpolation_is_refused(commands):
    with pytest.raises(InputError, match=r"data\.root has a \$\{"):
        commands.settings("eval", "method=symbolic", "data.root=a${b}c")


def test_a_picture_beside_the_questions_does_not_hide_them(toy, tmp_path):
    inner = tmp_path / "questions1.2"
    inner.mkdir()
    for name in ("0.png", "z.png", "val_balanced_questions.json"):
        (inner / name).write_bytes((toy / "val_balanced_questions.json").read_bytes())
    assert len(split_of(tmp_path).questions) == 200


@pytest.mark.parametrize(
    "text",
    [
        '{"question_id": 7, "prompt": "Why?", "text": "Red", "answer_id": "x"}\r\n{"question_id": "8", "text": null}',
        '{"doc_id": 0, "doc": {"id": "7", "answer": "no"}, "target": "no", "filtered_resps": ["Red"]}\n'
        '{"doc_id": 1, "doc": {"id": "8"}, "filtered_resps": [""]}',
        '[{"questionId": 7, "answer": "no", "prediction": "Red"}, {"questionId": 8, "prediction": null}]',
        '{"7": "Red", "8": null}',
        '{"model": "m", "logs": [{"id": 7, "pred": "Red"}, {"id": 8, "pred": ""}]}',
        "Question ID;Answer\n7.0;Red\n8;\n",
        "7,Red\n8,",
    ],
)
def test_predictions_as_other_tools_write_them(tmp_path, text):
    (tmp_path / "p.txt").write_text(text)
    assert read_predictions(tmp_path / "p.txt") == {"7": "Red", "8": None}


def test_predictions_are_tidied_and_the_run_says_so(commands, tmp_path, caplog):
    caplog.set_level("INFO")
    gold = {question.id: question.answer for question in split_of(commands.root).questions}
    path = tmp_path / "p.json"
    path.write_text(json.dumps({key: f"{answer.title()}." for key, answer in gold.items()}))
    run = commands.evaluate("method=predictions", f"predictions={path}")
    assert commands.read(run, "metrics.json")["accuracy"] == 100
    assert "tidied 200 of 200" in caplog.text
    assert read_predictions(run / "predictions.json") == gold
    path.write_text('[{"id": 1, "text": "Why?", "answer": "red"}]')
    with pytest.raises(InputError, match="both `text` and `answer`"):
        read_predictions(path)


def test_nlvr2_gives_a_failure_no_credit_and_samples_whole_groups(commands, tmp_path):
    ids = [f"dev-{number}-{pair}-0" for number in range(10) for pair in range(4)]
    rows = (json.dumps({"identifier": key, "sentence": "A dog.", "label": "False"}) for key in ids)
    (tmp_path / "dev.json").write_text("\n".join(rows))
    path = tmp_path / "p.json"
    path.write_text(json.dumps(dict(zip(ids, [None, False, False, "False"] * 10, strict=True))))
    run = commands.evaluate(
        "method=predictions", "data=nlvr2", f"data.root={tmp_path}", f"predictions={path}", "limit=14"
    )
    assert [commands.read(run, "metrics.json")[key] for key in ("questions", "accuracy", "consistency")] == [12, 75, 0]
    assert len(Split(NLVR2(tmp_path), "dev", limit=1).questions) == 4


def test_a_test_dev_submission_has_every_id_of_the_test_split(commands, tmp_path):
    for name, count in (("test-dev2015", 1), ("test2015", 3)):
        asked = [{"question_id": key, "image_id": 1, "question": "Why?"} for key in range(count)]
        (tmp_path / f"v2_OpenEnded_mscoco_{name}_questions.json").write_text(json.dumps({"questions": asked}))
    path = tmp_path / "p.json"
    path.write_text('[{"question_id": 0, "answer": "yes"}]')
    options = ["data=vqav2", f"data.root={tmp_path}", "data.split=test-dev", f"predictions={path}"]
    rows = commands.read(commands.evaluate("method=predictions", *options), "predictions.json")
    assert [(row["question_id"], row["answer"]) for row in rows] == [(0, "yes"), (1, ""), (2, "")]
