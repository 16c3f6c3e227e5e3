import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqa_core.language.wording import allowed_answers, as_question, is_closed, is_statement, named_options


@pytest.mark.parametrize(
    ("statement", "question"),
    [
        ("The van is left of the window.", "Is the van left of the window?"),
        ("the man who wears a red helmet holds a bat", "Does the man who wears a red helmet hold a bat?"),
        ("the woman carries a kite and has a headband", "Does the woman carry a kite and have a headband?"),
        ("The cat and the dog sit on the sofa", "Do the cat and the dog sit on the sofa?"),
        ("The cups are red and are on the table", "Are the cups red and on the table?"),
        ("There are two dogs on the bed.", "Are there two dogs on the bed?"),
        ("The man's hat isn't red.", "Is the man's hat not red?"),
        ("A TV is on.", "Is a TV on?"),
        ("No cup is red.", "Is it true that no cup is red?"),
        ("The dog is red and the cat is blue.", "Is it true that the dog is red and the cat is blue?"),
        ("It is raining!", "Is it true that it is raining?"),
        ("One of the images shows twice as many owls.", "Is it true that one of the images shows twice as many owls?"),
    ],
)
def test_a_statement_becomes_a_question_that_takes_yes_or_no(statement, question):
    assert is_statement(statement)
    assert as_question(statement) == question
    assert allowed_answers(statement) == allowed_answers(question) == ("yes", "no")


@pytest.mark.parametrize(
    "text",
    [
        "Describe the dog",
        "Count the cups.",
        "Name the animal",
        "color of the car",
        "the kitchen cabinets",
        "the man who is tall",
        "The color of the car is",
        "The cat is sitting on",
        "The car is ___.",
        "what color is the car",
        "the car is what color",
        "The table has which color?",
        "Of which shape is the lid",
        "I want to know the color",
        "The dog is wet. Why",
        "",
    ],
)
def test_commands_fragments_stems_and_open_questions_are_left_alone(text):
    assert not is_statement(text)
    assert not is_closed(text)
    assert as_question(text) == text


@pytest.mark.parametrize("text", ["is the car red", "The car is red?", "in the photo is there a dog", "Will he fall?"])
def test_a_closed_question_is_no_statement(text):
    assert is_closed(text)
    assert not is_statement(text)


@pytest.mark.parametrize(
    ("question", "options"),
    [
        ("Is it a red shirt or a blue shirt?", ("red shirt", "blue shirt")),
        ("Is he wearing a red or a blue shirt?", ("red", "blue")),
        ("red, green or blue?", ("red", "green", "blue")),
        ("Is the shirt red, green, or blue?", ("red", "green", "blue")),
        ("What color is the car, red, green or blue?", ("red", "green", "blue")),
        ("Is this a dog, a cat or a fire truck?", ("dog", "cat", "fire truck")),
        ("Which is bigger, the red car or the blue car?", ("red car", "blue car")),
        ("Is the shirt light blue or dark green?", ("light blue", "dark green")),
        ("Is the cat on the bed or on the floor?", ("bed", "floor")),
        ("Is the cat on the table or under the table?", ("on", "under")),
        ("Is he playing tennis or riding a horse?", ("playing tennis", "riding a horse")),
        ("Is there a dog or a cat?", ()),
        ("The car is red or blue.", ()),
    ],
)
def test_options_are_given_as_written(question, options):
    assert named_options(question) == options


WORDS = ["the", "a", "dog", "red", "is", "or", ",", "on", "not", "there", "which", "holds", "'s", ".", "?", "no", "and"]


@given(st.text(max_size=30) | st.lists(st.sampled_from(WORDS), max_size=9).map(" ".join))
def test_any_statement_is_closed_and_so_is_its_question(text):
    if is_statement(text):
        assert allowed_answers(text) == ("yes", "no")
        assert as_question(text).endswith("?")
    else:
        assert as_question(text) == text
        assert len(named_options(text)) != 1
