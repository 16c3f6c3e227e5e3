import pytest

from vqa_core.coverage import why_not
from vqa_core.program import parse_program


@pytest.mark.parametrize(
    ("text", "program"),
    [
        ("Is the cat on the bed?", "select: bed -> verify rel: cat,on,s"),
        ("Is the cat near the bed?", "select: cat -> verify rel: bed,near,s"),
        ("Has each cup been filled?", "select: cup -> all -> filter: filled -> holds"),
        ("the biggest dog, what color is it", "select: dog -> pick: largest -> query: color"),
        ("any men without a hat", "select: man -> select: hat -> filter rel: not(has),s -> exist"),
    ],
)
def test_a_true_program_need_not_be_the_grammars(text, program):
    assert why_not(text, parse_program(program)) is None


@pytest.mark.parametrize(
    ("text", "program", "reason"),
    [
        ("Is the cat on the bed?", "select: cat -> verify rel: bed,on,s", "reads 'on' backwards"),
        ("Does the boy have on a coat?", "select: boy -> verify rel: coat,on,o", "reads 'on' backwards"),
        (
            "the boy is fed by the man",
            "select: boy -> the -> select: man -> the -> filter rel: feeding,s -> holds",
            "reads 'feeding' backwards",
        ),
        ("Is a cat on the red bed?", "select: cat -> filter color: red -> verify rel: bed,on,o", "'red' of the wrong"),
        ("What color is the cat on the bed?", "select: cat -> relate: bed,on,o -> query: color", "the wrong thing"),
        ("Are both men wearing ties?", "select: men -> verify rel: tie,wearing,o", "leaves out 'both'"),
        ("Are both men wearing ties?", "select: tie -> relate: man,wearing,s -> exist -> not", "has a negation"),
        ("Are the men tall?", "select: man -> all -> filter: tall -> holds", "has 'all'"),
        ("What color is the biggest dog?", "select: dog -> pick: smallest -> query: color", "has 'smallest'"),
        ("The cup is on the bed.", "select: cup -> select: bed -> filter rel: not(on),s -> holds", "has a negation"),
        ("The cup is red.", "select: cup -> filter color: red -> query: color", "asks for yes or no"),
        ("The goat is facing away from the fence.", "select: goat -> verify name: away", "leaves out 'facing'"),
        ("Is the cow moving forward?", "select: cow -> verify rel: forward,moving,o", "takes 'forward' for a thing"),
        ("Is he really a chef?", "select: he -> verify rel: chef,really,o", "takes 'really' for a relation"),
    ],
)
def test_a_wrong_program_is_refused_with_the_true_cause(text, program, reason):
    assert reason in why_not(text, parse_program(program))


def test_a_users_operation_must_be_used_where_it_is_called_and_only_there():
    operations = {"largest": "by_mass"}
    built_in = parse_program("select: dog -> pick: largest -> query: color")
    own = parse_program("select: dog -> by_mass -> query: color")
    assert "does not use the operation 'by_mass'" in why_not("What color is the largest dog?", built_in, operations)
    assert "has 'by_mass'" in why_not("What color is the dog?", own, operations)
    assert "not well typed" in why_not("What color is the largest dog?", own)
