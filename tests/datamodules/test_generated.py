from itertools import islice

import pytest

from datamodules.generated import Generated, generate
from datamodules.splits import Split
from vqa_core.coverage import why_not
from vqa_core.errors import InputError
from vqa_core.executor.operations import OPERATIONS
from vqa_core.language.grammar import is_well_typed
from vqa_core.language.lexicon import Lexicon, built_in_entries

GRAMMARS_OWN = {"the", "all", "both", "pick", "holds"}


@pytest.fixture(scope="module")
def pairs():
    return list(islice(generate(0), 3000))


def test_the_seed_decides_everything(pairs):
    assert pairs[:50] == list(islice(generate(0), 50)) != list(islice(generate(1), 50))


def test_programs_are_well_typed_and_use_every_operation(pairs):
    assert all(is_well_typed(program) and set(text).isdisjoint("[]{}<>|/=") for text, program in pairs)
    assert {step.family for _, program in pairs for step in program} == set(OPERATIONS) - GRAMMARS_OWN


def test_programs_are_true_to_their_questions(pairs):
    checked = [pair for pair in pairs[:600] if "where" not in pair[0].lower()]  # GQA's programs guess its preposition
    assert sum(why_not(*pair) is None for pair in checked) > 0.94 * len(checked)


def test_the_splits_differ_have_no_answers_and_teach_the_lexicon_nothing():
    reader = Generated(2000, 20)
    train, val = (list(Split(reader, name).questions) for name in ("train", "val"))
    assert (len(train), len(val)) == (2000, 20)
    assert [question.text for question in train[:20]] != [question.text for question in val]
    assert {question.answer for question in train} == {None}
    assert Lexicon(built_in_entries()).learn(train) == {"attributes": {}, "categories": {}}


def test_bad_options_are_named():
    with pytest.raises(InputError, match=r"data\.train_questions"):
        Generated(0, 20)
    with pytest.raises(InputError, match=r"data\.split"):
        Generated(20, 20).question_files("testdev")
