"""Checks that a program and its question have the same words."""

import re

from vqa_core.coverage.parsed_question import ParsedQuestion
from vqa_core.coverage.words import WORDS, stem, stems_meant_by
from vqa_core.language.english import LEXICON, VerbForm, listed_verbs

_DISPENSABLE = frozenset(map(stem, WORDS.lists["function"] | WORDS.lists["frame"]))


def invented_word(parsed: ParsedQuestion) -> str | None:
    """Finds a word of the program that the question does not have."""
    picks = [step.argument for step in parsed.program if step.family == "pick"]
    quantifiers = sorted(parsed.families & {"all", "both"})
    for phrase in (*parsed.names, *parsed.values, *parsed.relations, *picks, *quantifiers):
        is_said = all(parsed.says(word) for word in phrase.split() if word not in WORDS.lists["free"])
        if not is_said and not _is_category_of_options(parsed, phrase):
            return f"the program has '{phrase}', which the question does not"
    return None


def _is_category_of_options(parsed: ParsedQuestion, phrase: str) -> bool:
    """Whether the options imply a name, as those of "What is he riding, a horse or a cow?" imply `animal`."""
    if parsed.last.operation != "choose name":
        return False
    return any(phrase in LEXICON.categories(value) for value in parsed.values)


def dropped_word(parsed: ParsedQuestion) -> str | None:
    """Finds a word of the question that matters, and that the program does not have."""
    covered = _covered_stems(parsed)
    for word in WORDS.patterns["redundant"].sub("", parsed.text).split():
        if stem(word) not in covered:
            return f"the program leaves out '{word}'"
    return None


def _covered_stems(parsed: ParsedQuestion) -> frozenset[str]:
    """Returns the stems that the program accounts for, with those that any program may leave out."""
    steps = " ".join(f"{step.operation} {step.argument}" for step in parsed.program)
    words = re.findall(r"[\w-]+", steps.lower())
    if _is_passive(parsed.text):
        words.append("by")
    return _DISPENSABLE.union(*map(stems_meant_by, words))


def _is_passive(text: str) -> bool:
    verbs = [listed_verbs().get(word) for word in re.findall(r"(\w+) by\b", text)]
    return any(verb and VerbForm.PAST in verb.forms for verb in verbs)
