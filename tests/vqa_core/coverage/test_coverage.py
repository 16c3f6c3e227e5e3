import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import programs
from vqa_core.coverage import why_not
from vqa_core.program import parse_program


@pytest.mark.parametrize(
    ("question", "program"),
    [
        ("Can you tell me what colour the car is?", "select: car -> query: color"),
        ("how many people r there", "select: person -> count"),
        ("Does the photo show two or more dogs?", "select: dog -> count -> compare at least: 2"),
        ("Are there no more than 3 dogs?", "select: dog -> count -> compare at most: 3"),
        ("Which animal is brown in color?", "select: animal -> filter color: brown -> query: name"),
        ("Isn't there a dog?", "select: dog -> exist"),
        ("Is there no cat?", "select: cat -> exist -> not"),
        ("Are all the cups red?", "select: cup -> filter color: not(red) -> exist -> not"),
        (
            "Who wears the snowman's hat?",
            "select: snowman -> relate: hat,of,s -> relate: person,wearing,s -> query: name",
        ),
        ("How big is the wooden TV stand?", "select: tv stand -> filter material: wood -> query: size"),
        ("Is the sofa little?", "select: couch -> verify size: small"),
    ],
)
def test_a_true_program_is_accepted(question, program):
    assert why_not(question, parse_program(program)) is None


@pytest.mark.parametrize(
    ("question", "program", "reason"),
    [
        ("Is there a broken car?", "select: car -> exist", "leaves out 'broken'"),
        ("Where is the cat?", "select: cat -> relate: place,on,o -> query: name", "has 'on'"),
        ("Is it a dog or a cat?", "select: dog -> exist -> select: cat -> exist -> or", "offers a choice"),
        ("Is there a hot dog?", "select: dog -> exist", "leaves out 'hot'"),
        ("Are there two dogs?", "select: dog -> exist", "leaves out 'two'"),
        ("Is there a dog or a cat?", "select: dog -> exist -> select: cat -> exist -> and", "leaves out 'or'"),
        ("What color is the snowman?", "select: she -> query: color", "has 'she'"),
        ("Are there two dogs?", "select: dog -> count -> compare exactly: 3", "has '3'"),
        ("Are there two or more dogs?", "select: dog -> count -> compare exactly: 2", "has 'exactly'"),
        ("Is the car not red?", "select: car -> verify color: red", "drops a negation"),
        ("Isn't the car red?", "select: car -> verify color: not(red)", "has a negation"),
        ("Is there a man without a hat?", "select: hat -> relate: man,with,s -> exist -> not", "wrong part"),
        ("Is the red car not large?", "select: car -> filter color: not(red) -> verify size: large", "wrong part"),
        ("How many people are there?", "select: person -> exist", "asks for a number"),
        ("What is on the table?", "select: table -> exist", "question is open"),
        ("Is the car red?", "select: car -> filter color: red -> query: color", "asks for yes or no"),
        ("What part of the car is broken?", "select: car -> filter: broken -> query: hposition", "'hposition'"),
        ("What breed is the dog?", "select: dog -> query: breed", "asks for 'breed'"),
        ("What kind of dog is this?", "select: dog -> query: name", "no kinds of 'dog'"),
        ("How many kinds of fruit are there?", "select: fruit -> count", "cannot count kinds"),
        ("What is in the background?", "select: background -> relate: _,in,s -> query: name", "takes 'background'"),
        ("Is there a glass of wine?", "select: wine -> filter material: glass -> exist", "'glass of'"),
        ("Is it night?", "select: scene -> verify: night", "a scene is 'night'"),
        ("What color is the tallest man?", "select: man -> filter: tallest -> query: color", "cannot rank"),
        ("Why is the man smiling?", "select: man -> verify: smiling", "asks why"),
        ("What does the sign say?", "select: sign -> relate: _,say,o -> query: name", "needs reading"),
        ("What number is on the bus?", "select: bus -> relate: number,on,s -> query: name", "needs reading"),
        ("What time is it?", "select: scene -> query: place", "asks about time"),
        ("What brand is the laptop?", "select: laptop -> query: company", "asks for a brand"),
        ("How does the door open?", "select: door -> verify: open", "asks how"),
        ("Is there a dog?", "select: dog", "not well typed"),
        ("Is there a dog?", "", "found no program"),
    ],
)
def test_a_wrong_program_is_refused_with_the_reason(question, program, reason):
    assert reason in why_not(question, parse_program(program))


@given(st.text(max_size=40), programs)
def test_any_text_gets_a_verdict(question, program):
    assert why_not(question, program) != ""
