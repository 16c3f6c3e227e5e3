"""Tells statements from questions, commands and fragments, and turns a statement into a question."""

import re
from collections.abc import Iterator
from itertools import pairwise

from vqa_core.language.chart import Match
from vqa_core.language.english import LISTS, TABLES, WORDING, VerbForm, listed_verbs, words_of, written_words
from vqa_core.language.meaning import And, Clause, Exists
from vqa_core.language.parsing import read
from vqa_core.language.word_classes import CLOSED_WORDS, is_listed_name, is_plural

_OPENERS = WORDING.lists["opener"] | {","}
_STARTERS = LISTS["auxiliary"] | LISTS["imperative"] | LISTS["question_word"]
_INTRODUCING = LISTS["preposition"] | WORDING.lists["introducing"]
_UNFINISHED = WORDING.lists["unfinished"] | LISTS["auxiliary"] | LISTS["preposition"]
_OBJECT_STARTS = WORDING.lists["starting_an_object"].union(TABLES["determiner"], TABLES["number"])


def is_statement(text: str) -> bool:
    """Whether a text claims something, and so is true or false. A command, a fragment or a stem to fill in does not."""
    return "?" not in text and is_declarative(text)


def is_declarative(text: str) -> bool:
    """Whether a text has the word order of a statement, as "The car is red?" also has."""
    words = list(words_of(text))
    while words and words[0] in _OPENERS:
        words.pop(0)
    if len(words) < 2 or WORDING.patterns["blank"].search(text):
        return False
    if words[0] in LISTS["question_word"] or words[0] in LISTS["auxiliary"]:
        return False
    if words[0] in LISTS["imperative"] and not (is_plural(words[1]) and words[2:3] == ["are"]):
        return False
    readings = read(text)
    if readings.matches:
        return readings.is_statement
    return not _asks_something(words) and not _is_unfinished(words) and _has_a_main_verb(words)


def _asks_something(words: list[str]) -> bool:
    """Whether a question or a command starts anywhere after a text's first word."""
    if not WORDING.lists["asking"].isdisjoint(words) or words[-1] in LISTS["question_word"]:
        return True
    if words[0] in WORDING.lists["speaker"] and "see" not in words:
        return True
    if words[0] in (*LISTS["preposition"], "of", "for") and words[1] in LISTS["question_word"]:
        return True
    for index, (word, following) in enumerate(pairwise(words)):
        is_asked_in_place = word == "which" and following not in LISTS["auxiliary"] and len(words) - index <= 3
        ends_an_opening = word == "," and words[0] in _INTRODUCING
        starts_anew = word in (".", ":", "!") or ends_an_opening
        if is_asked_in_place or (starts_anew and following in _STARTERS):
            return True
    return False


def _is_unfinished(words: list[str]) -> bool:
    """Whether the words stop short, as "The color of the car is" and "The man is holding a" do."""
    last = words[-1]
    if is_listed_name(last) or last in WORDING.lists["adverb_too"] or words[-2] in ("not", "n't"):
        return False
    needs_an_object = last in listed_verbs() and listed_verbs()[last].participle in LISTS["transitive"]
    return needs_an_object or last in _UNFINISHED


def _has_a_main_verb(words: list[str]) -> bool:
    """Whether a finite verb stands outside any relative clause. "The man who is tall" has none."""
    for index in range(1, len(words)):
        previous = words[index - 1]
        starts_a_relative_clause = index > 1 and previous in WORDING.lists["relative"]
        if not starts_a_relative_clause and _is_finite(words[index], previous, words[index + 1 :]):
            return True
    return False


def _is_finite(word: str, previous: str, rest: list[str]) -> bool:
    """Whether a word is a verb with a subject, going by the word before it and the `rest` after it."""
    if previous in TABLES["determiner"] and previous not in WORDING.lists["pronoun_too"]:
        return False
    if word in LISTS["auxiliary"]:
        return word != "can" or bool(rest and (rest[0] == "be" or rest[0] not in CLOSED_WORDS))
    verb = listed_verbs().get(word) or listed_verbs("unseen_verb").get(word)
    if not verb or not rest or rest[0] == "of" or previous in LISTS["preposition"]:
        return False
    if rest[0] in _OBJECT_STARTS:
        return not verb.forms.isdisjoint({VerbForm.BASE, VerbForm.THIRD_PERSON})
    agreeing = VerbForm.BASE if is_plural(previous) or previous in WORDING.lists["speaker"] else VerbForm.THIRD_PERSON
    return agreeing in verb.forms and not is_listed_name(word)


def as_question(text: str) -> str:
    """Returns a statement as a question that takes yes or no. Any other text is returned as it is."""
    if not is_statement(text):
        return text
    matches = read(text).matches
    inverted = _inverted(matches[0], written_words(text)) if matches else None
    if inverted:
        return re.sub(r" (?='s\b|,)", "", " ".join(inverted)).replace("n't", "not") + "?"
    return f"Is it true that {_uncapitalised(text.strip().rstrip('.! '))}?"


def _uncapitalised(text: str) -> str:
    """Puts the first letter into lower case, but not that of "I" or "TV"."""
    return text[0].lower() + text[1:] if re.match(r"[A-Z][a-z]|A ", text) else text


def _inverted(statement: Match, words: list[str]) -> list[str] | None:
    """Moves "is" before the subject, or puts "does" there. None where that would not read well."""
    if words[0].lower() == "there" and words[1].lower() in LISTS["be"] and _is_about_one_subject(statement):
        return [words[1].capitalize(), "there", *words[2:]]
    verbs = list(_main_verbs(statement))
    if not verbs or statement.parts[0].start > 0 or not _is_about_one_subject(statement):
        return None
    words = [_uncapitalised(f"{words[0]} ").strip(), *words[1:]]
    first = verbs[0].start
    if all(verb.category == "copula" for verb in verbs):
        copulas = {verb.start for verb in verbs}
        return [words[first].capitalize(), *(word for index, word in enumerate(words) if index not in copulas)]
    known = [listed_verbs().get(words[verb.start].lower()) for verb in verbs]
    for match, verb in zip(verbs, known, strict=True):
        if match.category != "finite" or not verb or verb.forms == {VerbForm.PAST}:
            return None
        words[match.start] = verb.base
    return ["Do" if known[0] and VerbForm.BASE in known[0].forms else "Does", *words]


def _is_about_one_subject(statement: Match) -> bool:
    """Whether it is one clause, and not about "no dog", which no question starts with."""
    clauses = statement.parts[0]
    is_single = clauses.category == "clauses" and len(clauses.parts) == 1
    meaning = statement.meaning
    if isinstance(meaning, Clause):
        return is_single and meaning.subject.determiner != "no"
    return is_single and isinstance(meaning, Exists | And)


def _main_verbs(match: Match) -> Iterator[Match]:
    """Yields the predicates' verbs that are outside any noun phrase. One such as "does not hold" comes whole."""
    for part in match.parts:
        if part.category == "predicate":
            yield next((each for each in part.parts if each.category in ("copula", "finite")), part)
        elif part.category in ("clauses", "clause", "predicates"):
            yield from _main_verbs(part)
