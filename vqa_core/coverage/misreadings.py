"""Checks that each of a program's arguments is a word of the right class, which the executor can test."""

import re

from vqa_core.coverage.parsed_question import ParsedQuestion
from vqa_core.coverage.words import WORDS
from vqa_core.language.english import LEXICON
from vqa_core.language.word_classes import can_be_attribute, can_be_name, can_be_relation, is_listed_name
from vqa_core.program import Step

_SCENE_ATTRIBUTES = (*LEXICON.listed("attributes", "weather"), *LEXICON.listed("attributes", "location"))


def untestable_value(parsed: ParsedQuestion) -> str | None:
    """Finds a value that no step can test: a superlative, a comparative, or an unknown quality of the whole scene."""
    tests_the_scene = parsed.names == ["scene"] and parsed.last.qualifier not in ("place", "room")
    for value in parsed.values:
        if tests_the_scene and value not in _SCENE_ATTRIBUTES:
            return f"the program cannot tell whether a scene is '{value}'"
        is_superlative = value.endswith("est") and value not in LEXICON.names
        if is_superlative or value in LEXICON.entries["comparatives"]:
            return f"the program cannot rank by '{value}'"
    return None


def misread_word(parsed: ParsedQuestion) -> str | None:
    """Finds a name, a value or a relation that is none. A parser copies what it does not understand into those."""
    for name in parsed.names:
        if not _is_a_thing(parsed, name):
            return f"the program takes '{name}' for a thing"
    for step in parsed.program:
        fault = _wrong_value(step)
        if fault:
            return fault
    for relation in parsed.relations:
        if not can_be_relation(relation):
            return f"the program takes '{relation}' for a relation"
    for cue in WORDS.texts["inexpressible"].values():
        phrase = re.search(cue, parsed.text)
        if phrase and not any(phrase[0] in name for name in parsed.names):
            return f"the program cannot express '{phrase[0]}'"
    return None


def _is_a_thing(parsed: ParsedQuestion, name: str) -> bool:
    """Whether the question uses a name as a noun."""
    if name in WORDS.lists["placeholder"]:
        return True
    written = re.escape(name)
    is_cut_short = re.search(rf"\ban? {written}s$", parsed.text)  # The "circu" of "a circus"
    is_an_adjective = not is_listed_name(name) and re.search(rf"\b{written} (item|thing|object)s?\b", parsed.text)
    is_used_twice = name in parsed.values and parsed.text.count(name) < 2
    return can_be_name(name) and not (is_cut_short or is_an_adjective or is_used_twice)


def _wrong_value(step: Step) -> str | None:
    """Finds a value that is not of the class which its step tests for."""
    if step.family in ("same", "different") and step.has_argument:
        is_type = step.argument == "type" or step.argument in LEXICON.entries["attributes"]
        return None if is_type else f"the program cannot compare by '{step.argument}'"
    if step.family not in ("filter", "verify", "choose") or not step.has_argument or step.qualifier.endswith("rel"):
        return None
    for value in step.value.split("|"):
        if step.qualifier in ("place", "room"):
            if LEXICON.lemma(value) not in LEXICON.names:
                return f"the program takes '{value}' for a place"
        elif step.qualifier in ("name", "type"):
            if not can_be_name(value):
                return f"the program takes '{value}' for a thing"
        elif step.qualifier.endswith("position"):
            if value not in WORDS.lists["position"]:
                return f"the program takes '{value}' for a side of the photo"
        elif not can_be_attribute(value):
            return f"the program takes '{value}' for an attribute"
    return None
