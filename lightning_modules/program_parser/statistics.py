"""What a program parser takes from its training questions before the first step. On GQA that takes a minute, so it
is kept in the cache."""

import logging
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from datamodules.storage.prepared import Questions
from models.program_parser.copying import CopyingParser
from models.program_parser.whole import WholeArgumentParser
from vqa_core.executor import AnswerPrior
from vqa_core.io.cache import build_once, digest, results_folder
from vqa_core.io.identity import code_digest
from vqa_core.language.grammar import is_well_typed
from vqa_core.language.lexicon import Entries, Lexicon

ANNOUNCED_QUESTIONS = 100_000
log = logging.getLogger(__name__)


class Statistics(Struct):
    """`ill_typed` are the ids of the questions that are left out. `answer_counts` are the prior's, as JSON."""

    ill_typed: list[str]
    lexicon: Entries
    vocabularies: dict[str, list[str]]
    answer_counts: str


def _collect(questions: Questions, known: Entries, grows: bool, arguments: str, min_count: int | None) -> Statistics:
    if len(questions) > ANNOUNCED_QUESTIONS:
        log.info("Collecting the vocabularies and the answer prior of %d questions, once.", len(questions))
    is_usable = np.array([is_well_typed(question.program or ()) for question in questions])
    usable, ill_typed = questions.at(np.flatnonzero(is_usable)), questions.at(np.flatnonzero(~is_usable)).ids()
    lexicon = Lexicon(known, Lexicon(known).learn(usable) if grows else {})
    pairs = (question.text for question in usable), (question.program or () for question in usable)
    if arguments == "whole":
        vocabularies = WholeArgumentParser.collect_vocabularies(*pairs)
    else:
        vocabularies = CopyingParser.collect_vocabularies(*pairs, lexicon, min_count)
    counts = msgspec.json.encode(AnswerPrior.learn(questions).counts).decode()
    return Statistics(ill_typed, lexicon.entries, vocabularies, counts)


def statistics_of(
    questions: Questions, known: Entries, *, grows: bool, arguments: str, min_count: int | None
) -> Statistics:
    """The lexicon is `known`, and if it `grows`, what the questions add to that."""
    options = known, grows, arguments, min_count

    def build(path: Path) -> None:
        path.write_bytes(msgspec.msgpack.encode(_collect(questions, *options)))

    def read(path: Path) -> Statistics:
        return msgspec.msgpack.decode(path.read_bytes(), type=Statistics)

    key = digest(code_digest(_collect), questions.identity(), options)
    return build_once(f"program-statistics-v1-{key}", build, read, results_folder())
