import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqa_core.coverage import why_not
from vqa_core.language.english import LEXICON, TABLES
from vqa_core.language.grammar import SUPERLATIVES, Type, is_well_typed, signature_of
from vqa_core.language.parsing import MAX_WORDS, parse
from vqa_core.language.wording import as_question, is_statement
from vqa_core.program import format_program, parse_program

READINGS = tomllib.loads(Path(__file__).with_name("readings.toml").read_text(encoding="utf-8"))


@pytest.mark.parametrize(("text", "program"), READINGS.items(), ids=list(READINGS))
def test_a_text_gets_its_program_and_the_check_accepts_it(text, program):
    assert parse(text) == parse_program(program)
    assert why_not(text, parse_program(program)) is None


def van_and_window(relation):
    return parse_program(f"select: van -> the -> select: window -> the -> filter rel: {relation},s -> holds")


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "wording",
    [
        "The van is {} of the window.",
        "the van is at the {} side of the window",
        "THE VAN IS ON THE WINDOW'S {}",
        "The van stands just to the {} of the window.",
        "The van is located further {} in the image than the window.",
        "To the {} of the window is the van.",
        "Compared to the window, the van is on the {}.",
        "From the camera's point of view, the van is {} of the window.",
        "Isn't the van on the {}-hand side of the window?",
    ],
)
def test_every_wording_of_a_side_is_one_relation(wording, side):
    assert parse(wording.format(side)) == van_and_window(f"to the {side} of")


@pytest.mark.parametrize(
    "relation",
    [
        "far from",
        "facing away from",
        "on top of",
        "over",
        "higher than",
        "bigger than",
        "at the edge of",
        "parallel to",
    ],
)
def test_any_other_relation_stays_as_written(relation):
    statement = f"The van is {relation} the window."
    assert parse(statement) == parse(as_question(statement)) == van_and_window(relation)


@pytest.mark.parametrize(
    "text",
    [
        "The oldest man is smiling.",
        "Most cups are red.",
        "The cup is between the plate and the fork.",
        "What color is the second car from the left?",
        "The man is giving the woman a flower.",
        "Is the house under construction?",
        "Is the man's left hand open?",
        "Every cup is red or blue.",
        "The dog barks loudly.",
        "The train is heading to the left.",
        "There is a chair in the left image.",
        "the kitchen cabinets",
        "Describe the dog",
        "",
        "the dog is " + "red and " * MAX_WORDS + "blue",
    ],
)
def test_a_text_with_a_word_that_is_not_accounted_for_has_no_program(text):
    assert parse(text) is None


@pytest.mark.parametrize(
    ("text", "program"),
    [
        ("What color is the rustiest car?", "select: car -> rustiest -> query: color"),
        ("Is the Most Worn car red?", "select: car -> rustiest -> filter color: red -> holds"),
        ("What color is the largest red car?", "select: car -> filter color: red -> by_mass -> query: color"),
        ("Which vehicle is the rustiest?", "select: vehicle -> rustiest -> query: name"),
    ],
)
def test_a_users_operation_comes_before_any_other_reading(text, program):
    operations = {"rustiest": "rustiest", "most worn": "rustiest", "largest": "by_mass"}
    assert format_program(parse(text, operations)) == program
    assert why_not(text, parse_program(program), operations) is None
    assert parse(text) != parse_program(program)


def test_every_superlative_has_words():
    assert set(TABLES["superlative"].values()) == set(SUPERLATIVES)


def test_the_lexicons_names_are_read_as_things():
    names = sorted(LEXICON.names - {"he", "she", "they", "air", "place"})[::10]
    for name in names:
        assert parse(f"the {name} is above the zebra")[0].argument == LEXICON.spelling(name)


WORDS = (
    "the a no both all two dog cups red biggest is are not holds wearing by on left of and or who that 's , there what"
)


@given(st.text(max_size=30) | st.lists(st.sampled_from(WORDS.split()), max_size=10).map(" ".join))
def test_any_program_is_well_typed_and_a_statements_is_closed(text):
    program = parse(text)
    if program:
        assert is_well_typed(program)
        assert signature_of(program[-1]).output is Type.TRUTH or not is_statement(text)
