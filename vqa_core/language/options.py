"""Finds the options that a question offers: "red, green or blue"."""

import re
from itertools import dropwhile, takewhile

from vqa_core.language.english import LEXICON, LISTS, WORDING, listed_verbs
from vqa_core.language.phrases import Phrase, phrases
from vqa_core.language.word_classes import CLOSED_WORDS, is_listed_adjective

_ARTICLES = WORDING.lists["article"]
_FILLERS = WORDING.lists["before_an_option"]


def options_in(text: str) -> tuple[str, ...]:
    """Returns the options around the "or" of a lower-case question, as they are written but for their articles."""
    *leading, last = re.split(r",? or ", text)
    segments = [phrases(segment) for part in leading for segment in re.split(r"[,:?]", part) if segment.strip()]
    ending = list(dropwhile(lambda phrase: phrase.text in _FILLERS, phrases(last)))
    if not segments or not segments[-1] or not ending:
        return _opposites(text)
    if len(segments) == 1 and not _opposites(text):
        relations = _differing_relations(segments[0], phrases(last))
        if relations:
            return relations
    before = [_trailing_option(segments[-1], ending, is_delimited=len(segments) > 1)]
    while len(segments) > 1 and _is_one_option(segments[-1]) and not _is_a_whole_question(segments[-2], before[0]):
        segments.pop()
        before.insert(0, _trailing_option(segments[-1], ending, is_delimited=len(segments) > 1))
    if len(before) == 1 and _opposites(text):
        return _opposites(text)
    options = [" ".join(phrase.text for phrase in option) for option in (*before, _leading_option(ending, before[-1]))]
    distinct = tuple(dict.fromkeys(filter(None, options)))
    return distinct if len(distinct) > 1 else ()


def _opposites(text: str) -> tuple[str, ...]:
    """Returns a pair such as left and right, wherever it stands: "to the left of the cup or to the right of it"."""
    words = set(re.findall(r"\w+", text))
    return next((pair for pair in WORDING.texts["opposite_options"].items() if words.issuperset(pair)), ())


def _differing_relations(before: list[Phrase], after: list[Phrase]) -> tuple[str, ...]:
    """Returns the options of "on the table or under the table", and of "playing tennis or riding a horse".

    `before` and `after` are the phrases on each side of "or". Other forms of question give none.
    """
    starts = [index for index, phrase in enumerate(before) if _starts_a_relation(phrase)]
    if not starts or not _starts_a_relation(after[0]) or before[starts[-1]] == after[0]:
        return ()
    first = before[starts[-1] :]
    objects = [[phrase for phrase in option[1:] if phrase.text not in _ARTICLES] for option in (first, after)]
    if not all(each and all(_is_content(phrase) for phrase in each) for each in objects):
        return ()
    if objects[0] == objects[1]:
        return first[0].text, after[0].text
    return tuple(" ".join(phrase.text for phrase in option) for option in (first, after))


def _starts_a_relation(phrase: Phrase) -> bool:
    return bool(LEXICON.heads("relations", phrase.text)) and phrase.text != "of"


def _is_content(phrase: Phrase) -> bool:
    """Whether a phrase can be part of a name or an attribute."""
    return phrase.text not in CLOSED_WORDS and phrase.kind != "relation"


def _is_quality(phrase: Phrase) -> bool:
    return is_listed_adjective(phrase.text) or phrase.text in LISTS["shade"]


def _is_noun(phrase: Phrase) -> bool:
    is_unknown = not phrase.kind and not _is_quality(phrase) and phrase.text not in listed_verbs()
    return phrase.kind == "name" or (is_unknown and _is_content(phrase))


def _is_one_option(segment: list[Phrase]) -> bool:
    """Whether the phrases between two commas are one option and nothing more."""
    rest = list(dropwhile(lambda phrase: phrase.text in _FILLERS - {"is", "are"}, segment))
    return len(rest) == 1 or all(map(_is_content, rest))


def _is_a_whole_question(segment: list[Phrase], option: list[Phrase]) -> bool:
    """Whether the words before a list's first comma ask the question by themselves, and so do not end in an option."""
    if not segment or not option or any(phrase.text in LISTS["question_word"] for phrase in segment):
        return True
    return _is_quality(option[-1]) and not _is_quality(segment[-1])


def _trailing_option(segment: list[Phrase], ending: list[Phrase], is_delimited: bool) -> list[Phrase]:
    """Returns the option that ends a segment.

    Unless an article or a comma (`is_delimited`) starts it, it has the shape of the `ending` that follows "or".
    """
    segment = list(dropwhile(lambda phrase: phrase.text in _FILLERS, reversed(segment)))[::-1]
    run = list(takewhile(_is_content, reversed(segment)))[::-1]
    if len(run) < 2:
        return segment[-1:]
    opener = [phrase.text for phrase in segment[: -len(run)]]
    if not opener or opener[-1] in ("a", "an") or (is_delimited and opener == ["the"]):
        return run
    is_shaded = run[-2].text in LISTS["shade"] and _is_quality(run[-1]) and not _is_noun(run[-2])
    is_parallel = len(ending) > 1 and ending[1] == run[-1]
    return run[-2:] if is_shaded or is_parallel else run[-1:]


def _leading_option(ending: list[Phrase], previous: list[Phrase]) -> list[Phrase]:
    """Returns the option after "or". In "a red or a blue shirt", the noun belongs to both and so to neither."""
    run = list(takewhile(_is_content, ending))
    if not run or not previous:
        return ending[:1]
    if _is_quality(previous[-1]):
        is_shaded = len(run) > 1 and run[0].text in LISTS["shade"] and _is_quality(run[1])
        return run[:2] if is_shaded else run[:1]
    qualities = list(takewhile(lambda phrase: _is_quality(phrase) or not _is_noun(phrase), run))
    nouns = list(takewhile(_is_noun, run[len(qualities) :]))
    return [*qualities, *nouns] if nouns else run[:1]
