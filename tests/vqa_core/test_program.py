import pytest
from hypothesis import given

from tests.strategies import programs
from vqa_core.language.grammar import IllTypedError, UnknownOperationError, dependencies
from vqa_core.program import Step, format_program, parse_program, read_step


@pytest.mark.parametrize(
    ("operation", "written", "read"),
    [
        ("select", "cup (123)", "cup"),
        ("select", "person (11,10) ", "person"),
        ("select", "cup (-) ", "cup"),
        ("select", "knot(7)", "knot"),
        ("verify rel", "hat,wearing,o (-)", "hat,wearing,o"),
        ("filter color", "not(red)", "not(red)"),
        ("verify size", "small ", "small"),
        ("choose color", "white|orange", "orange|white"),
        ("choose rel", "van,to the right of|to the left of,s (0)", "van,to the left of|to the right of,s"),
    ],
)
def test_leaks_are_removed(operation, written, read):
    assert read_step(operation, written) == Step(operation, read)


def test_case_and_spacing_do_not_matter():
    assert read_step(" Filter  sportActivity", "Performing\xa0Trick") == Step(
        "filter sportActivity", "performing trick"
    )


@given(programs)
def test_printing_and_parsing_round_trip(program):
    assert parse_program(format_program(program)) == program


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("select: a -> filter: b -> query: name", ((), (0,), (1,))),
        ("select: a -> verify: b -> verify: c -> and", ((), (0,), (0,), (1, 2))),
        ("select: a -> exist -> select: b -> filter: c -> exist -> or", ((), (0,), (), (2,), (3,), (1, 4))),
        ("select: a -> filter: b -> select: c -> choose taller", ((), (0,), (), (1, 2))),
    ],
)
def test_dependencies_are_inferred(text, expected):
    assert dependencies(parse_program(text)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "",
        "select: a",
        "exist",
        "select: a -> and",
        "select: a -> relate: b -> exist",
        "select: a -> query: name -> exist",
        "select: a -> select: b -> exist",
    ],
)
def test_ill_typed_programs_are_recognised(text):
    with pytest.raises(IllTypedError):
        dependencies(parse_program(text))


def test_an_unknown_operation_is_named():
    with pytest.raises(UnknownOperationError, match="weigh"):
        dependencies(parse_program("select: a -> weigh"))
