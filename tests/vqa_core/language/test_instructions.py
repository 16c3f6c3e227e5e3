import pytest

from vqa_core.language.instructions import parse_prompt

QUESTION = "What is on the plate?"


@pytest.mark.parametrize(
    "prompt",
    [
        "{}\nAnswer the question using a single word or phrase.",
        "<image>\n{} Give me nothing but the noun, or else a dash.",
        "{} No waffle!",
        "{}\r\nWhen you cannot tell, say 'unknown'.\r\nA short phrase will do.",
        "{} Do not guess.",
        "{}\nIt is fine to guess or abstain.",
        "Don't ramble or speculate. {}",
        "{}Be terse.",
        "{} (one word)",
        "{} Could you reply in a word?",
        "{}\nRéponds par un mot.",
        "Question: {} Short answer:",
        "USER: <image>\n{} ASSISTANT:",
        "Q: {} A:",
        "You are a careful assistant. Use a single word.\n{}",
        "Answer briefly: {}",
        "In one word, {}",
        "Hint: Please answer with a noun, e.g., cake, at the end.\nQuestion: {}",
    ],
)
def test_an_instruction_is_no_part_of_the_question(prompt):
    assert parse_prompt(prompt.format(QUESTION)) == (QUESTION, ())


@pytest.mark.parametrize(
    ("prompt", "bare"),
    [
        ("Is it red, yes or no?", "Is it red?"),
        ("Is it red? Yes or no?", "Is it red?"),
        ("Is it red (yes/no)?", "Is it red?"),
        ("is it red\nanswer yes or no", "is it red"),
        ("True or false: The cat is on the mat.", "The cat is on the mat."),
        ("Is the following statement true or false? The cat is on the mat.", "The cat is on the mat."),
        ("The cat is on the mat.\nAnswer with true or false.", "The cat is on the mat."),
        ("The cat is on the mat. True or false?", "The cat is on the mat."),
        ("The cat is on the mat.\nJust confirm or deny.", "The cat is on the mat."),
        ("Be brief. Give the color of the cup.", "Give the color of the cup."),
        ("Count the dogs. Use digits.", "Count the dogs."),
        ("What is the letter\non the door?", "What is the letter on the door?"),
    ],
)
def test_instructions_around_other_forms_of_question(prompt, bare):
    assert parse_prompt(prompt) == (bare, ())


@pytest.mark.parametrize(
    "text",
    [
        "Is the cup red, or blue?",
        "Look at the man on the left. What is he holding?",
        "The sign has one word. What color is it?",
        "The board shows a sum. What is the answer?",
        "What is that? It is next to the cup.",
        "What color is it? Red or blue.",
        "What does the letter to Mr. Lee say?",
        "Letters are on the table. A man reads them.",
        "Read the word on the sign.",
        "Which is closer, point (A) or point (B)?",
        "Is the car (A) left of the bus (B) in the photo?",
        "Is it 1:30 or 2:30?",
        "Is it 1.5 or 2.5 metres long?",
        "There is a dog. Two cats sit beside it.",
        "Which option is ticked, the first or the second?",
    ],
)
def test_a_plain_question_stays_as_it_is(text):
    assert parse_prompt(text) == (text, ())


@pytest.mark.parametrize(
    "options",
    [
        " A. pizza B. ham sandwich C. soup",
        " A. pizza B. ham sandwich C. soup Answer with the letter.",
        "\nA. pizza\nB. ham sandwich\nC. soup\nAnswer with the option's letter from the given choices directly.",
        "\nOptions:\n(A) pizza\n(B) ham sandwich\n(C) soup",
        "\nOptions: A: pizza, B: ham sandwich, C: soup.",
        " Select from the following choices.\n(a) pizza\n(b) ham sandwich\n(c) soup",
        " a) pizza; b) ham sandwich; or c) soup. One letter only.",
        "\nA.pizza\nB.ham sandwich\nC.soup",
        " 1. pizza 2. ham sandwich 3. soup",
        " Options: pizza, ham sandwich or soup. Be brief.",
        " Choices: ['pizza', 'ham sandwich', 'soup']",
        " (choose from: pizza, ham sandwich, soup)",
        "\nChoices:\n- pizza\n- ham sandwich\n- soup",
    ],
)
def test_options_inside_a_question_are_its_choices(options):
    assert parse_prompt(QUESTION + options) == (QUESTION, ("pizza", "ham sandwich", "soup"))


def test_options_that_are_part_of_the_sentence_stay_in_it():
    assert parse_prompt("Is it (a) red or (b) blue?") == ("Is it red or blue?", ("red", "blue"))


def test_letters_in_the_question_are_not_its_options():
    asked = parse_prompt("Is the car (A) or the bus (B) nearer?\n(A) car\n(B) bus")
    assert asked == ("Is the car (A) or the bus (B) nearer?", ("car", "bus"))


def test_an_option_on_its_own_line_may_have_two_sentences():
    assert parse_prompt("Why?\nA. It rains. Hard.\nB. It is dry. Very.") == (
        "Why?",
        ("It rains. Hard", "It is dry. Very"),
    )
