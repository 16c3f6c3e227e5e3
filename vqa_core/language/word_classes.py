"""The grammar's words: which can be a name, an adjective or a verb, and how likely that is.

A word that no list has can be any of the three, at a cost. Its place in the sentence then decides.
"""

import re

from vqa_core.language.chart import Doubtful, Grammar
from vqa_core.language.english import LEXICON, LISTS, TABLES, Verb, VerbForm, guessed_verb, listed_verbs
from vqa_core.language.meaning import Attribute, Thing


def _grammar_of_listed_words() -> Grammar:
    """Returns a grammar with a category for each list and each table of `english.toml`."""
    grammar = Grammar()
    for category, listed in LISTS.items():
        grammar.add_table(category, {phrase: phrase for phrase in listed})
    for category, heads in TABLES.items():
        grammar.add_table(category, heads)
    return grammar


GRAMMAR = _grammar_of_listed_words()
rule = GRAMMAR.rule
alias = GRAMMAR.alias

UNKNOWN = 1.0
"""The cost of a word that no list has."""
COMPOUND = 1.0
"""The cost of each word in a name after its first."""
UNLIKELY = 2.5
"""The cost of a word outside its usual class."""

_CLOSED_LISTS = ("function", "auxiliary", "question_word", "preposition", "comparative", "filler", "located")
_CLOSED_TABLES = ("number", "superlative")
CLOSED_WORDS = frozenset().union(*(LISTS[name] for name in _CLOSED_LISTS), *(TABLES[name] for name in _CLOSED_TABLES))


def is_listed_name(phrase: str) -> bool:
    lemma = LEXICON.lemma(phrase)
    return lemma in LEXICON.names or not {phrase, lemma}.isdisjoint(LISTS["noun"] | LISTS["person"])


def is_plural(name: str) -> bool:
    last = name.rpartition(" ")[2]
    if last in LISTS["unmarked_plural"] or LEXICON.heads("plurals", last):
        return True
    return last.endswith("s") and not last.endswith(("ss", "us", "lens", "tennis"))


def singular(name: str) -> str:
    """Returns a name with its last word in the singular.

    Unlike `Lexicon.singular`, it knows the endings of unlisted words, and so makes "wrench" of "wrenches".
    """
    if LEXICON.singular(name) in LEXICON.names:
        return LEXICON.singular(name)
    if not is_plural(name):
        return name
    first, space, last = name.rpartition(" ")
    if last.endswith("sses") and last[:-3] in LEXICON.names:
        return first + space + last[:-3]  # "Busses"
    is_regular = last not in LEXICON.names and re.search(r"(ch|sh|x|ss)es$", last)
    if LEXICON.singular(last) not in LEXICON.names and re.search(r"..[^aeiou]ies$", last):
        return first + space + last[:-3] + "y"
    return first + space + (last[:-2] if is_regular else LEXICON.singular(last))


def _types(value: str) -> list[str]:
    """Returns the attribute types that list a value, but for those whose values only start compound names."""
    types = LEXICON.heads("attributes", LEXICON.spelling(value))
    return [each for each in types if each not in LISTS["compounding_type"]]


def is_listed_adjective(phrase: str) -> bool:
    return bool(_types(phrase)) or phrase in LISTS["adjective"]


def _is_open(word: str) -> bool:
    """Whether a word can be part of a name, an attribute or a verb. Adverbs and superlatives cannot."""
    if word in CLOSED_WORDS or not re.fullmatch(r"[^\W\d_]+(-[^\W\d_]+)*", word):
        return False
    if is_listed_name(word) or is_listed_adjective(word) or word in listed_verbs():
        return True
    return word not in listed_verbs("unseen_verb") and not re.search(r"...(ly|est|most)$", word)


def attribute(value: str) -> Attribute:
    """Returns a value as an Attribute in the lexicon's spelling, with its type where that is certain."""
    types = _types(value)
    is_certain = len(types) == 1 or "color" in types
    is_named = is_certain and types[0] in LISTS["named_type"]
    return Attribute(LEXICON.spelling(value), types[0] if is_named else "")


def _cost_in_name(word: str, is_last: bool) -> float | None:
    """Returns how unlikely a word is at this place in a name, or None if it cannot stand there."""
    if not _is_open(word):
        return None
    if is_last and LEXICON.singular(word) in LISTS["abstract"]:
        return None
    if is_listed_name(word):
        return UNLIKELY if is_plural(word) and not is_last else 0.0
    if is_listed_adjective(word):
        return None if is_last else UNLIKELY
    forms = (listed_verbs().get(word) or guessed_verb(word)).forms
    if VerbForm.BASE in forms:
        return UNKNOWN
    if VerbForm.THIRD_PERSON in forms:
        if not is_last:
            return 2 * UNLIKELY
        return 2 * UNKNOWN if word in listed_verbs() else UNKNOWN
    if is_last and (VerbForm.PAST in forms or word in listed_verbs()):
        return None
    return None if word in LISTS["transitive"] else UNLIKELY


@GRAMMAR.word_class("name", longest=4)
def _name(phrase: str) -> Thing | Doubtful | None:
    """Reads a phrase as a noun. A listed compound costs least, and any other costs what its words do."""
    words = phrase.split()
    if phrase in LISTS["noun_too"]:
        return Thing(phrase)
    if len(words) > 1 and is_listed_name(phrase):
        return Doubtful(Thing(LEXICON.spelling(phrase), is_plural(phrase)), -COMPOUND / 2)  # A hot dog is no dog.
    cost = COMPOUND * (len(words) - 1)
    for index, word in enumerate(words, start=1):
        word_cost = _cost_in_name(word, is_last=index == len(words))
        if word_cost is None:
            return None
        is_verb_too = index > 1 and word in listed_verbs() and is_plural(word)
        cost += word_cost + (COMPOUND if is_verb_too else 0.0)
    name = LEXICON.spelling(phrase) if is_listed_name(phrase) else phrase
    return Doubtful(Thing(name, is_plural(phrase)), cost)


@GRAMMAR.word_class("portions")
def _portions(word: str) -> str | None:
    """Accepts a word such as "slice" or "glasses", which can come before "of" in a name."""
    is_portion = not {word, LEXICON.singular(word), word.removesuffix("es")}.isdisjoint(LISTS["portion"])
    return word if is_portion else None


@GRAMMAR.word_class("quality", longest=3)
def _quality(phrase: str) -> Attribute | Doubtful | None:
    """Reads a phrase as an adjective, or as a participle that is used as one."""
    first, _, rest = phrase.partition(" ")
    if phrase in CLOSED_WORDS or " and " in phrase:
        return None
    if is_listed_adjective(phrase):
        return attribute(phrase)
    if first in LISTS["shade"] and "color" in _types(rest):
        return Attribute(f"{first} {LEXICON.spelling(rest)}", "color")
    if rest == "colored" and _is_open(first):
        return Attribute(LEXICON.spelling(first), "color")
    if not _is_open(first) or is_listed_name(first) or first in LISTS["transitive"]:
        return None
    forms = (listed_verbs().get(first) or guessed_verb(first)).forms
    if forms == {VerbForm.PAST} and rest in ("", "up", "down", "out"):
        return Doubtful(Attribute(phrase), UNKNOWN)
    if VerbForm.PRESENT_PARTICIPLE in forms and not rest:
        return Doubtful(Attribute(phrase), UNKNOWN)
    return None


@GRAMMAR.word_class("unknown_quality")
def _unknown_quality(word: str) -> Doubtful | None:
    """Reads an unlisted word after "is" as an attribute. Before a noun, it would be part of the name."""
    is_other = is_listed_name(word) or is_plural(word) or word in listed_verbs() or word in LISTS["abstract"]
    return Doubtful(Attribute(word), UNLIKELY) if _is_open(word) and not is_other else None


@GRAMMAR.word_class("verb")
def _verb(word: str) -> Verb | Doubtful | None:
    """Reads a word as a verb. An unlisted one has a cost, which depends on its ending."""
    if word in listed_verbs():
        return listed_verbs()[word]
    if not _is_open(word) or word in LISTS["abstract"]:
        return None
    verb = guessed_verb(word)
    if is_listed_name(word):
        return Doubtful(verb, 2 * UNLIKELY)
    if VerbForm.BASE in verb.forms:
        return None if is_listed_adjective(word) else Doubtful(verb, UNLIKELY + UNKNOWN)
    return Doubtful(verb, UNLIKELY if VerbForm.THIRD_PERSON in verb.forms else UNKNOWN)


@GRAMMAR.word_class("numeral", longest=2)
def _numeral(phrase: str) -> str | None:
    """Returns a number in digits, whether it is written so or in words."""
    return str(int(phrase)) if re.fullmatch(r"[0-9]{1,9}", phrase) else TABLES["number"].get(phrase)


def can_be_name(phrase: str) -> bool:
    return _name(phrase) is not None or (is_listed_name(phrase) and phrase not in LISTS["abstract"])


def can_be_attribute(phrase: str) -> bool:
    is_listed = bool(LEXICON.heads("attributes", phrase))
    is_action = phrase.split()[0].endswith("ing") and _verb(phrase.split()[0]) is not None
    return is_listed or is_action or (_quality(phrase) or _unknown_quality(phrase)) is not None


def can_be_relation(phrase: str) -> bool:
    """Whether a phrase is a preposition, a comparison, or a participle with its preposition."""
    is_comparison = phrase.endswith(" than") or phrase.removeprefix("same ") in LISTS["named_type"]
    if is_comparison or LEXICON.heads("relations", phrase) or phrase in (*LISTS["preposition"], "has"):
        return True
    first, _, rest = phrase.partition(" ")
    if first in LISTS["preposition"]:
        return rest.removeprefix("the ").removesuffix(" of") in LISTS["region"]
    if rest == "of":
        return first == "consisting"
    if first in CLOSED_WORDS or (rest and not can_be_relation(rest) and rest not in LISTS["verb_preposition"]):
        return False
    forms = (listed_verbs().get(first) or guessed_verb(first)).forms
    return VerbForm.PRESENT_PARTICIPLE in forms or (VerbForm.PAST in forms and bool(rest))
