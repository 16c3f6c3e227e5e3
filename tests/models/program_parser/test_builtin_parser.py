import shutil

import pytest

from lightning_modules.parsed_programs import ParsedPrograms
from lightning_modules.program_parser.module import BUILTIN, ProgramParser
from models.program_parser.builtin import truest_program
from vqa_core.program import format_program, parse_program
from vqa_core.question import Sample


@pytest.fixture(scope="module")
def builtin():
    return ProgramParser.load(BUILTIN).eval()


def test_the_grammar_reads_what_the_network_cannot(builtin):
    expected = {
        "Is the snowman wearing a hat?": "select: snowman -> verify rel: hat,wearing,o",
        "Are both men wearing ties?": "select: man -> both -> select: tie -> filter rel: wearing,s -> holds",
        "The dog is brown.": "select: dog -> the -> filter color: brown -> holds",
        "Most dogs are brown.": "",
    }
    samples = [Sample(str(index), "photo", text) for index, text in enumerate(expected)]
    programs = ParsedPrograms(builtin).parse(samples)
    assert [format_program(program) for program in programs] == list(expected.values())


def test_a_closed_question_never_gets_an_open_program():
    assert truest_program("Is he having fun?", parse_program("select: he -> query: activity")) == ()


def test_only_the_builtin_parser_has_the_grammar(builtin, tmp_path):
    other = ProgramParser.load(shutil.copy(BUILTIN, tmp_path))
    assert builtin.has_grammar
    assert not other.has_grammar
    assert other.identity() != builtin.identity()
