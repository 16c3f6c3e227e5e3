"""Checks that a program has its question's negations, alternatives, quantifiers and comparisons."""

import re
from itertools import chain

from vqa_core.coverage.parsed_question import ParsedQuestion
from vqa_core.coverage.words import WORDS, stem
from vqa_core.language.english import LEXICON
from vqa_core.program import Step

_QUANTIFYING_FAMILIES = ("all", "both", "not", "same", "different", "count", "common", "and")
_RELATIONS = frozenset(chain(*LEXICON.entries["relations"].values()))
_ATTRIBUTES = frozenset(chain(*LEXICON.entries["attributes"].values()))


def wrong_negation(parsed: ParsedQuestion) -> str | None:
    """Finds a negation that the program drops, adds or misplaces."""
    text = WORDS.patterns["idle_negation"].sub("", parsed.text)
    said = len(WORDS.patterns["negation"].findall(text))
    negations = [step for step in parsed.program if _negates_its_argument(step) or step.family == "not"]
    if WORDS.patterns["every"].search(text) and parsed.last.family == "not" and len(negations) > 1:
        said += 2  # All are red when none is not red.
    if said > len(negations):
        return "the program drops a negation"
    if len(set(negations)) > said:
        return "the program has a negation, which the question does not"
    if any(_is_misplaced(step, parsed, text) for step in negations):
        return "the program negates the wrong part of the question"
    return None


def _negates_its_argument(step: Step) -> bool:
    """Whether the step has `not(...)`. Unlike `Step.is_negated`, this holds of `not(on),s` too."""
    return step.argument.startswith("not(")


def _is_misplaced(negation: Step, parsed: ParsedQuestion, text: str) -> bool:
    """Whether the step negates something else than what follows the negative word in `text`."""
    if negation.operation == "filter rel":
        verb = re.escape(stem(negation.relation.split()[0]))
        return not re.search(rf"\b(without|no)\b|\b(not|n't)( [\w-]+){{0,2}} {verb}", text)
    if negation.is_negated:
        is_relation = negation.value in _RELATIONS and negation.value not in _ATTRIBUTES
        adjacent = rf"\b(not|n't|non)( [\w-]+){{0,2}} {re.escape(negation.value)}\b|\b(all|both)\b"
        return is_relation or not re.search(adjacent, text)
    negates_a_description = bool(WORDS.patterns["negated_description"].search(text))
    return negates_a_description and not any(map(_negates_its_argument, parsed.program))


def wrong_logic(parsed: ParsedQuestion) -> str | None:
    """Finds an "or", an "all" or a bound on a number on which the program and the question differ."""
    text = WORDS.patterns["or_of_a_bound"].sub("", parsed.text)
    last = parsed.last
    says_or = WORDS.patterns["or"].search(text)
    if says_or and parsed.families.isdisjoint(("or", "choose")):
        return "the program leaves out 'or'"
    if last.family == "choose" and " or " not in text:
        return "the program chooses, and the question offers no choice"
    if last.family == "choose" and re.search(r"(^|,)([^,|]+)\|\2($|,)", last.argument):
        return "the program offers the same answer twice"
    if "or" in parsed.families and not says_or:
        return "the program has 'or', which the question does not"
    every = WORDS.patterns["every"].search(text)
    if every and parsed.families.isdisjoint(_QUANTIFYING_FAMILIES):
        return f"the program leaves out '{every[0]}'"
    if "between" in parsed.relations and " and " in text:
        return "the program cannot place a thing between two others"
    if last.family == "compare" and last.qualifier != _comparison_in(parsed.text):
        return f"the program has '{last.qualifier}', which the question does not"
    return None


def _comparison_in(text: str) -> str:
    """Returns the qualifier of `compare` that a wording calls for, which is `exactly` unless it names a bound."""
    return next(name for name, cue in WORDS.texts["bounds"].items() if re.search(rf"\b({cue})\b", text))
