"""The one reader of users' tables."""

import base64
import csv
import io
import json
import random
import tracemalloc

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from vqa_core.errors import InputError
from vqa_core.io import json_rows
from vqa_core.io.cells import cell_structure, cell_text
from vqa_core.io.columns import Fields
from vqa_core.io.tables import read_table, unpacked_photos
from vqa_core.io.text import read_text

FIELDS = Fields("questions", [("question", "image")], "data.columns")


def cells(path, content=None):
    if content is not None:
        path.write_text(content, encoding="utf-8")
    return [dict(row.cells) for row in read_table(path, FIELDS).rows]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Что лежит на столе?,a.jpg,зелёное яблоко", "cp1251"),
        ("桌子上有什么东西,a.jpg,苹果", "gbk"),
        ("Où va le garçon?,a.jpg,à l'école", "mac_roman"),
        ("Wie groß ist es?,a.jpg,größer", "cp1252"),
        ("Is it naïve?,a.jpg,yes", "utf-16"),
        ("Why?,a.jpg,x\n" * 50_000 + "Is it a café?,a.jpg,yes", "utf-8"),
    ],
    ids=range(6),
)
def test_text_in_any_usual_encoding(tmp_path, text, encoding):
    text = f"question,image,answer\n{text}\n"
    (tmp_path / "q.csv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "q.csv") == text


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text('ab "\n', max_size=12).map(lambda text: f"x{text}, y"), min_size=1), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, texts, separator):
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([["question", "image"], *([text, "a"] for text in texts)])
    assert [row["question"] for row in cells(tmp_path_factory.getbasetemp() / "q.csv", written.getvalue())] == texts


def test_a_cell_of_many_lines_is_whole(tmp_path):
    code = "\n".join(f"x = f({number}, 1, 2)" for number in range(500))
    rows = cells(tmp_path / "q.csv", f'question,image,code\nWhy?,a,"{code}"\nHow?,b,short\n')
    assert [row["code"] for row in rows] == [code, "short"]


@pytest.mark.parametrize(
    "rows",
    [
        '"Is it big?,a,no\nIs it old?,a,no\nIs it 5",b,no',
        '"Is it big, or not?,a,no\nIs it 5",b,no',
        '"Is it big?,a,no\nIs it old?,a,no',
        '"Is it big?,a,no\n"Is it old?",a,no',
        '"Is it big?,a,no',
    ],
)
def test_an_unclosed_quote_is_refused_by_its_line(tmp_path, rows):
    with pytest.raises(InputError, match="line 3: a quote opens"):
        cells(tmp_path / "q.csv", f"question,image,answer\nWhy?,a,so\n{rows}\n")


@pytest.mark.parametrize(
    "content",
    [
        '{"question": "Why?", "image": "a", "note": NaN}\n{"question": "How?", "image": "b"}',
        '{"info": [{"year": 1}], "data": [{"question": "Why?", "image": "a"}, {"question": "How?", "image": "b"}]}',
        '{"7": {"question": "Why?", "image": "a"}, "8": {"question": "How?", "image": "b"}}',
        '{"question": {"0": "Why?", "1": "How?"}, "image": {"0": "a", "1": "b"}}',
    ],
)
def test_layouts_of_json(tmp_path, content):
    assert [(row["question"], row["image"]) for row in cells(tmp_path / "q.json", content)] == [
        ("Why?", "a"),
        ("How?", "b"),
    ]


def test_a_spreadsheet_is_read_from_its_one_sheet_of_questions(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("quiz")
    for row in (["My quiz"], ["question", "image", "answer"], [], ["How many?", "a", 3]):
        sheet.append(row)
    book.save(tmp_path / "q.xlsx")
    assert cells(tmp_path / "q.xlsx") == [{"question": "How many?", "image": "a", "answer": 3}]
    book.copy_worksheet(sheet)
    book.save(tmp_path / "q.xlsx")
    with pytest.raises(InputError, match="`quiz` and `quiz Copy`"):
        cells(tmp_path / "q.xlsx")


@pytest.mark.parametrize("name", ["q.xlsx", "q.parquet", "q.json"])
def test_a_broken_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=name):
        cells(tmp_path / name, "not that")


@pytest.mark.parametrize(
    ("printed", "content"),
    [
        ("['dark red' \"it's\"\n 'blue']", ["dark red", "it's", "blue"]),
        ("[1 2]", [1, 2]),
        ("[{'answer': 'a'}\n {'answer': 'b'}]", [{"answer": "a"}, {"answer": "b"}]),
        ("[red, dark blue]", ["red", "dark blue"]),
        ("[blank]", "[blank]"),
    ],
)
def test_lists_that_were_printed_into_a_cell(printed, content):
    assert cell_structure(printed) == content


def test_a_photo_has_one_name_however_it_is_embedded(tmp_path):
    saved = io.BytesIO()
    Image.new("RGB", (1, 1)).save(saved, "PNG")
    photo = saved.getvalue()
    coded = base64.b64encode(photo).decode()
    forms = [coded, f"data:image/png;base64,{coded}", {"bytes": coded}, repr({"bytes": photo, "path": "x.png"})]
    rows = cells(tmp_path / "q.json", json.dumps([{"question": "Why?", "image": form} for form in forms]))
    pyarrow.parquet.write_table(pyarrow.table({"question": ["Why?"], "image": [photo]}), tmp_path / "q.parquet")
    (name,) = {row["image"] for row in rows + cells(tmp_path / "q.parquet")}
    (unpacked,) = unpacked_photos(tmp_path / "q.json", FIELDS).iterdir()
    assert (unpacked.name, unpacked.read_bytes()) == (name, photo)


@pytest.mark.parametrize("name", ["q.tsv", "q.jsonl", "q.json"])
def test_embedded_photos_are_not_held_in_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr(json_rows, "STREAMED_BYTES", 1000)
    rng = random.Random(0)
    photos = [base64.b64encode(b"\xff\xd8\xff" + rng.randbytes(30_000)).decode() for _ in range(500)]
    records = [{"question": "Why?", "image": photo} for photo in photos]
    contents = {
        "q.tsv": "question\timage\n" + "".join(f"Why?\t{photo}\n" for photo in photos),
        "q.jsonl": "\n".join(map(json.dumps, records)),
        "q.json": json.dumps(records),
    }
    (tmp_path / name).write_text(contents[name])
    read_text(tmp_path / name)  # chardet loads its tables
    tracemalloc.start()
    rows = cells(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len({row["image"] for row in rows}) == 500
    assert peak < len(contents[name]) / 4


@pytest.mark.parametrize("cell", ["\x1b[32mIs it red?\x1b[0m", "Is it red? \0\0"])
def test_terminal_colours_and_padding_are_no_part_of_a_cell(cell):
    assert cell_text(cell) == "Is it red?"
