"""What a program parser takes from its training questions before the first step.

On GQA that takes a minute, so it is kept in the cache.
"""

import logging
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from datamodules.storage.prepared import Questions
from models.program_parser.copying import CopyingParser
from models.program_parser.whole import WholeArgumentParser
from vqa_core.executor import AnswerPrior
from vqa_core.executor.prior import Counts
from vqa_core.io.cache import build_once, digest, results_folder
from vqa_core.io.identity import code_digest
from vqa_core.language.grammar import is_well_typed
from vqa_core.language.lexicon import Entries, Lexicon

ANNOUNCED_QUESTIONS = 100_000
log = logging.getLogger(__name__)


class Statistics(Struct):
    """The lexicon, the vocabularies and the answer prior of a training set.

    `ill_typed` are the ids of the questions that are left out. `answer_counts` are the prior's, as JSON.
    """

    ill_typed: list[str]
    lexicon: Entries
    vocabularies: dict[str, list[str]]
    answer_counts: str


def statistics_of(
    questions: Questions, known: Entries, *, grows: bool, arguments: str, min_count: int | None
) -> Statistics:
    """Returns the questions' statistics for a parser with this kind of `arguments`, from the cache if it has them.

    The lexicon is `known`, and if it `grows`, what the questions add to that.
    """

    def build(path: Path) -> None:
        statistics = _collect(questions, known, grows, arguments, min_count)
        path.write_bytes(msgspec.msgpack.encode(statistics))

    def read(path: Path) -> Statistics:
        return msgspec.msgpack.decode(path.read_bytes(), type=Statistics)

    key = digest(code_digest(_collect), questions.identity(), known, grows, arguments, min_count)
    return build_once(f"program-statistics-v1-{key}", build, read, results_folder())


def grown_settings(stored: dict[str, Any], found: Statistics) -> dict[str, Any]:
    """Returns a checkpoint's `vocabularies` and `answer_counts`, with what a new training set adds to them.

    The stored tokens keep their ids.
    """
    vocabularies = {}
    for name, tokens in stored["vocabularies"].items():
        vocabularies[name] = list(dict.fromkeys(tokens + found.vocabularies[name]))
    counts = decode_counts(stored["answer_counts"]) | decode_counts(found.answer_counts)
    return {"vocabularies": vocabularies, "answer_counts": _encode_counts(counts)}


def decode_counts(counts: Counts | str) -> Counts:
    """Returns the prior's counts from a checkpoint's JSON. In checkpoint format 1 they are a dict already."""
    return msgspec.json.decode(counts) if isinstance(counts, str) else counts


def _encode_counts(counts: Counts) -> str:
    """Returns the prior's counts as JSON, since PyTorch's safe loader is slow on a dict of a million entries."""
    return msgspec.json.encode(counts).decode()


def _collect(questions: Questions, known: Entries, grows: bool, arguments: str, min_count: int | None) -> Statistics:
    """Computes what `statistics_of` returns."""
    if len(questions) > ANNOUNCED_QUESTIONS:
        log.info("Collecting the vocabularies and the answer prior of %d questions, once.", len(questions))
    is_usable = np.array([is_well_typed(question.program or ()) for question in questions])
    usable = questions.at(np.flatnonzero(is_usable))
    ill_typed = questions.at(np.flatnonzero(~is_usable)).ids()
    learned = Lexicon(known).learn(usable) if grows else {}
    lexicon = Lexicon(known, learned)

    texts = (question.text for question in usable)
    programs = (question.program or () for question in usable)
    if arguments == "whole":
        vocabularies = WholeArgumentParser.collect_vocabularies(texts, programs)
    else:
        vocabularies = CopyingParser.collect_vocabularies(texts, programs, lexicon, min_count)
    prior = AnswerPrior.learn(questions)
    return Statistics(ill_typed, lexicon.entries, vocabularies, _encode_counts(prior.counts))
