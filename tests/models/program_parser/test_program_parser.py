import pytest
import torch
from hypothesis import given

from datamodules.gqa.questions import read_questions
from lightning_modules.program_parser.module import BUILTIN, ProgramParser
from models.program_parser.copying import CopyingParser
from models.program_parser.tokens import from_tokens, to_tokens
from models.program_parser.whole import WholeArgumentParser
from models.program_parser.words import Tagger
from tests.strategies import programs
from vqa_core.language.grammar import is_well_typed
from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.program import parse_program

LEXICON = Lexicon(built_in_entries())
SIZES = {"embedding_size": 48, "hidden_size": 48, "layers": 1, "dropout": 0.1}
ODD_QUESTIONS = ["?", "Où est le café, là-bas | (ici)?", "<end> <s> " * 20, "s", "Isn't the man's hat red?"]


def make_parser(kind, texts, gold):
    if kind == "whole":
        return WholeArgumentParser(vocabularies=WholeArgumentParser.collect_vocabularies(texts, gold), **SIZES)
    vocabularies = CopyingParser.collect_vocabularies(texts, gold, LEXICON)
    return CopyingParser(vocabularies=vocabularies, lexicon=LEXICON, **SIZES)


def fit(parser, texts, gold, steps):
    optimizer = torch.optim.Adam(parser.parameters(), 1e-2)
    for _ in range(steps):
        batch = torch.randint(len(texts), (32,)).tolist()
        optimizer.zero_grad()
        parser.loss([texts[i] for i in batch], [gold[i] for i in batch]).backward()
        optimizer.step()
    return parser.eval()


def pairs(root, split):
    questions = list(read_questions(root / f"{split}_balanced_questions.json"))
    return [question.text for question in questions], [question.program for question in questions]


@given(programs)
def test_tokens_round_trip(program):
    assert from_tokens(to_tokens(program, ["is", "it", "wood", "or", "red"])) == program


def test_questions_are_respelled_by_whole_phrases():
    words = Tagger(LEXICON).respell("Isn't the TV by the mouse or the mouse pad wooden?")
    assert " ".join(words) == "is n't the television by the computer mouse or the mouse pad wood ?"


@pytest.mark.parametrize("kind", ["whole", "words"])
@pytest.mark.parametrize("seed", range(3))
def test_even_an_untrained_parser_writes_well_typed_programs(toy, kind, seed):
    torch.manual_seed(seed)
    texts, gold = pairs(toy, "train")
    parser = make_parser(kind, texts, gold).eval()
    for parameter in parser.parameters():
        torch.nn.init.normal_(parameter)
    with torch.no_grad():
        assert all(map(is_well_typed, parser.parse(texts[:20] + ODD_QUESTIONS)))


@pytest.mark.parametrize("kind", ["whole", "words"])
def test_it_learns_to_parse_unseen_questions_whatever_the_batch(toy, kind):
    torch.manual_seed(0)
    seen = pairs(toy, "train")
    parser = fit(make_parser(kind, *seen), *seen, steps=300)
    unseen = {text: program for text, program in zip(*pairs(toy, "val"), strict=True) if text not in seen[0]}
    with torch.no_grad():
        parsed = parser.parse(list(unseen))
        assert parsed[:10] == [parser.parse([text])[0] for text in list(unseen)[:10]]
    assert sum(ours == gold for ours, gold in zip(parsed, unseen.values(), strict=True)) > 0.7 * len(unseen)


def test_it_copies_words_that_it_never_saw():
    torch.manual_seed(0)
    names = sorted(LEXICON.listed("categories", "animal") + LEXICON.listed("categories", "furniture"))
    texts = [f"Are there any {LEXICON.plural(name)}?" for name in names]
    gold = [parse_program(f"select: {name} -> exist") for name in names]
    parser = fit(make_parser("words", texts, gold), texts, gold, steps=150)
    with torch.no_grad():
        assert parser.parse(["Are there any tractors?"]) == [parse_program("select: tractor -> exist")]


def test_a_large_batch_gives_what_its_questions_give_alone(toy):
    torch.manual_seed(0)
    texts, gold = pairs(toy, "train")
    parser, texts, gold = fit(make_parser("words", texts, gold), texts, gold, 40), texts[:40], gold[:40]
    assert parser.parse(texts) == [parser.parse([text])[0] for text in texts]
    lengths = torch.tensor([len(to_tokens(program, [])) for program in gold])
    alone = torch.stack([parser.loss([text], [program]) for text, program in zip(texts, gold, strict=True)])
    torch.testing.assert_close(parser.loss(texts, gold), (alone * lengths).sum() / lengths.sum())


@pytest.mark.parametrize("kind", ["words", "whole"])
def test_bf16_on_a_cpu_stays_close_to_fp32(kind, toy):
    texts, gold = (each[:40] for each in pairs(toy, "train"))
    parser = make_parser(kind, texts, gold).eval()
    with torch.autocast("cpu", torch.bfloat16):
        loss = parser.loss(texts, gold)
    loss.backward()
    torch.testing.assert_close(loss.float(), parser.loss(texts, gold), atol=0.05, rtol=0.05)


def test_with_a_min_count_rare_words_are_classed_and_copied():
    texts = ["Who is juggling?", "Who is tall?"]
    gold = [parse_program(f"select: person -> filter: {word} -> query: name") for word in ("juggling", "tall")]
    assert CopyingParser.collect_vocabularies(texts, gold, LEXICON, min_count=2) == {
        "words": ["<-ing>", "<unknown>", "?", "is", "who"],
        "tokens": ["<end>", "<filter:>", "<query:>", "<select:>", "name", "person"],
    }


@pytest.fixture(scope="module")
def builtin():
    return ProgramParser.load(BUILTIN).eval()


def test_the_builtin_parser_is_small_and_knows_no_answers(builtin):
    assert BUILTIN.stat().st_size < 10e6
    assert builtin.prior.counts == {}
    assert "snowman" not in builtin.parser.words.ids
    assert all(is_well_typed(program) for program in builtin.parser.parse(ODD_QUESTIONS))


@pytest.mark.parametrize(
    ("question", "program"),
    [
        ("Can you tell me what color the car is?", "select: car -> query: color"),
        ("Does the photo show two or more dogs?", "select: dog -> count -> compare at least: 2"),
        ("Which animal is brown in color?", "select: animal -> filter color: brown -> query: name"),
        ("how many people r there", "select: person -> count"),
        ("Are there fewer than 437 bricks?", "select: brick -> count -> compare fewer than: 437"),
        ("Are there more dogs than cats?", "select: dog -> count -> select: cat -> count -> compare more than"),
        ("Isn't there a dog?", "select: dog -> exist"),
        ("Is there no cat?", "select: cat -> exist -> not"),
        ("Is the car not red?", "select: car -> verify color: not(red)"),
        ("Is the snowman wearing a hat?", "select: snowman -> verify rel: hat,wearing,o"),
        ("Is there a hot dog on the plate?", "select: plate -> relate: hot dog,on,s -> exist"),
    ],
)
def test_the_builtin_parser_reads_everyday_questions(builtin, question, program):
    assert builtin.parser.parse([question]) == [parse_program(program)]
