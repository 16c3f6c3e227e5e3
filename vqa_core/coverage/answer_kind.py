"""Checks that a program gives the kind of answer that its question asks for."""

from functools import cache

from vqa_core.coverage.parsed_question import ParsedQuestion
from vqa_core.coverage.roles import asked_name
from vqa_core.coverage.words import WORDS
from vqa_core.language.english import LEXICON
from vqa_core.language.grammar import Type, signature_of
from vqa_core.language.wording import is_closed, named_options
from vqa_core.program import Step

MIN_KINDS = 3
"""With fewer members in the lexicon, "What kind of dog is it?" could only get the answer "dog"."""
_NEITHER_YES_NOR_NO = "the question asks for yes or no, and the program gives neither"


def ignored_choice(parsed: ParsedQuestion) -> str | None:
    """Finds a program that answers yes or no to "Is it a dog or a cat?"."""
    if signature_of(parsed.last).output is Type.TRUTH and named_options(parsed.question):
        return "the question offers a choice, and the program answers yes or no"
    return None


def wrong_kind(parsed: ParsedQuestion) -> str | None:
    """Finds a program that gives yes or no, a number, a choice or an attribute where another was asked for."""
    output = signature_of(parsed.last).output
    if is_closed(parsed.question):
        return None if output is Type.TRUTH else _NEITHER_YES_NOR_NO
    if WORDS.patterns["counting_kinds"].search(parsed.text):
        return "the program cannot count kinds"
    if WORDS.patterns["counting"].search(parsed.text):
        return None if output is Type.NUMBER else "the question asks for a number, and the program gives none"
    if output is Type.NUMBER:
        return "the program counts, and the question does not ask how many"
    starts_closed = WORDS.patterns["closed_start"].match(parsed.text)
    if output is Type.TRUTH and not starts_closed and WORDS.patterns["open"].search(parsed.text):
        return "the program answers yes or no, and the question is open"
    if output is Type.TEXT and starts_closed and parsed.last.family != "choose":
        return _NEITHER_YES_NOR_NO
    if parsed.last.family == "query" and parsed.last.argument != "name":
        queried = parsed.last.argument.lower()
        if not _asks_for(parsed, queried):
            return f"the program asks for '{queried}', and the question does not"
    return None


def _asks_for(parsed: ParsedQuestion, attribute_type: str) -> bool:
    if attribute_type in ("hposition", "vposition"):
        return bool(WORDS.patterns["asking_for_a_side"].search(parsed.text))
    is_known = attribute_type in ("place", "room") or attribute_type in LEXICON.entries["attributes"]
    return is_known and parsed.says(attribute_type)


def unnameable(parsed: ParsedQuestion) -> str | None:
    """Finds a program that asks which kind a thing is, where the lexicon has too few kinds to choose from."""
    if parsed.last != Step("query", "name"):
        return None
    name = asked_name(parsed.program)
    if name in WORDS.lists["any_object"] or _has_kinds(name):
        return None
    return f"the lexicon knows no kinds of '{name}'"


@cache
def _has_kinds(name: str) -> bool:
    names = LEXICON.entries_with("synonyms", LEXICON.lemma(name))
    kinds = [member for member in LEXICON.names if not names.isdisjoint(LEXICON.categories(member))]
    return len(kinds) >= MIN_KINDS
