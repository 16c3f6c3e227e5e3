"""The word lists of `english.toml`, the forms of verbs, and how a text is cut into words."""

import re
import tomllib
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vqa_core.language.lexicon import Lexicon, built_in_entries


def _phrases(listed: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in listed.split(",")]


def _heads(table: dict[str, str]) -> dict[str, str]:
    return {phrase: head for head, listed in table.items() for phrase in _phrases(listed)}


_FILE = tomllib.loads(Path(__file__).with_name("english.toml").read_text(encoding="utf-8"))
LISTS = {name: frozenset(_phrases(listed)) for name, listed in _FILE["lists"].items()}
TABLES = {name: _heads(table) for name, table in _FILE["tables"].items()}
"""For each table, the head that each of its phrases stands for."""
LEXICON = Lexicon(built_in_entries())

_CONTRACTIONS = {
    r"\b(what|who|where|how|there|that|it|he|she)'s\b": r"\1 is",
    r"\b(what|who|where|there)s\b": r"\1 is",
    r"\b(what|who|there|they)'re\b": r"\1 are",
    r"\b(can)(?:'t|not)\b": r"\1 n't",
    r"\b(is|are|was|were|does|do|did|has|have)n'?t\b": r"\1 n't",
    r"(?<=\ws)'(?= )": "'s",
}
_WORD = re.compile(r"n't|'s\b|\w+(?:-\w+)*|\S", flags=re.IGNORECASE)


def written_words(text: str) -> list[str]:
    """The words and punctuation marks of a text, in their own case, without the marks that end it."""
    text = text.replace("\u2019", "'").strip().rstrip(".?! ")
    for contraction, expanded in _CONTRACTIONS.items():
        text = re.sub(contraction, expanded, text, flags=re.IGNORECASE)
    return _WORD.findall(text)


def words_of(text: str) -> tuple[str, ...]:
    """The same words in lower case and standard spelling."""
    lowered = (word.lower() for word in written_words(text))
    return tuple(TABLES["casual"].get(word, word) for word in lowered)


class Form(Enum):
    BASE = auto()
    THIRD_PERSON = auto()
    PRESENT_PARTICIPLE = auto()
    PAST = auto()


class Verb(NamedTuple):
    """A word read as a verb. `forms` has each form that it can be: "cut" is both the base and the past."""

    written: str
    base: str
    participle: str
    forms: frozenset[Form]


def _stem(base: str) -> str:
    """What -ing and -ed are added to: `rid` for ride, and `sitt` for sit."""
    if re.fullmatch(r"(?:[^aeiou]|qu)*[aeiou][^aeiouwxy]|overlap", base):
        return base + base[-1]
    return re.sub(r"(?<=[^eo])e$", "", base)


def _participle(base: str) -> str:
    return base[:-2] + "ying" if base.endswith("ie") else _stem(base) + "ing"


def _inflections(base: str) -> list[tuple[str, Form]]:
    if re.search(r"[^aeiou]y$", base):
        third_person = base[:-1] + "ies"
        regular_past = base[:-1] + "ied"
    else:
        third_person = base + ("es" if base.endswith(("s", "x", "ch", "sh", "o")) else "s")
        regular_past = _stem(base) + "ed"
    pasts = [past for past, verb in TABLES["irregular"].items() if verb == base] or [regular_past]
    return [
        (base, Form.BASE),
        ("has" if base == "have" else third_person, Form.THIRD_PERSON),
        (_participle(base), Form.PRESENT_PARTICIPLE),
        *((past, Form.PAST) for past in pasts),
    ]


@cache
def listed_verbs(name: str = "verb") -> dict[str, Verb]:
    """Every form of the verbs in one list."""
    verbs: dict[str, Verb] = {}
    for base in sorted(LISTS[name]):
        for word, form in _inflections(base):
            forms = verbs[word].forms if word in verbs else frozenset()
            verbs[word] = Verb(word, base, _participle(base), forms | {form})
    return verbs


def guessed_verb(word: str) -> Verb:
    """An unlisted word as a regular verb, going by its ending."""
    if re.fullmatch(r".{3,}ing", word):
        return Verb(word, word[:-3], word, frozenset({Form.PRESENT_PARTICIPLE}))
    if re.fullmatch(r".{2,}[^e]ed", word):
        stem = re.sub(r"i$", "y", word[:-2])
        return Verb(word, stem, stem + "ing", frozenset({Form.PAST}))
    if re.fullmatch(r".{2,}[^su]s", word):
        base = re.sub(r"(?<=ss|ch|sh|zz)es$|(?<=x)es$|s$", "", re.sub(r"(?<=..)ies$", "y", word))
        return Verb(word, base, _participle(base), frozenset({Form.THIRD_PERSON}))
    return Verb(word, word, _participle(word), frozenset({Form.BASE}))
