"""The built-in word lists, the forms of verbs, and how a text is cut into words."""

import re
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.language.word_file import WordFile

_FILE = WordFile(Path(__file__).with_name("english.toml"))
LISTS = _FILE.lists
TABLES = _FILE.tables
"""For each table, the head that each of its phrases stands for."""
WORDING = WordFile(Path(__file__).with_name("wording.toml"))
LEXICON = Lexicon(built_in_entries())


_WORD = re.compile(r"n't|'s\b|\w+(?:-\w+)*|\S", flags=re.IGNORECASE)


def written_words(text: str) -> list[str]:
    """Splits a text into words and punctuation marks in their own case, with contractions taken apart.

    "What's" gives "What" and "is", and "isn't" gives "is" and "n't". The marks that end the text are dropped.
    """
    text = text.replace("\u2019", "'").strip().rstrip(".?! ")
    for contraction, expanded in _FILE.texts["contractions"].items():
        text = re.sub(contraction, expanded, text, flags=re.IGNORECASE)
    return _WORD.findall(text)


def words_of(text: str) -> tuple[str, ...]:
    """Returns the `written_words` in lower case and standard spelling."""
    lowered = (word.lower() for word in written_words(text))
    return tuple(TABLES["casual"].get(word, word) for word in lowered)


class VerbForm(Enum):
    BASE = auto()
    THIRD_PERSON = auto()
    PRESENT_PARTICIPLE = auto()
    PAST = auto()


class Verb(NamedTuple):
    """A word read as a verb. `forms` has each form that it can be: "cut" is both the base and the past."""

    written: str
    base: str
    participle: str
    forms: frozenset[VerbForm]


def _stem(base: str) -> str:
    """Returns what -ing and -ed are added to: `rid` for ride, and `sitt` for sit."""
    if re.fullmatch(r"(?:[^aeiou]|qu)*[aeiou][^aeiouwxy]|overlap", base):
        return base + base[-1]
    return re.sub(r"(?<=[^eo])e$", "", base)


def _participle(base: str) -> str:
    return base[:-2] + "ying" if base.endswith("ie") else _stem(base) + "ing"


def _inflections(base: str) -> list[tuple[str, VerbForm]]:
    """Returns each way to write a verb, with its form."""
    if re.search(r"[^aeiou]y$", base):
        third_person = base[:-1] + "ies"
        regular_past = base[:-1] + "ied"
    else:
        third_person = base + ("es" if base.endswith(("s", "x", "ch", "sh", "o")) else "s")
        regular_past = _stem(base) + "ed"
    pasts = [past for past, verb in TABLES["irregular"].items() if verb == base] or [regular_past]
    return [
        (base, VerbForm.BASE),
        ("has" if base == "have" else third_person, VerbForm.THIRD_PERSON),
        (_participle(base), VerbForm.PRESENT_PARTICIPLE),
        *((past, VerbForm.PAST) for past in pasts),
    ]


@cache
def listed_verbs(name: str = "verb") -> dict[str, Verb]:
    """Returns the verbs of one list in `english.toml`, by each way to write them."""
    verbs: dict[str, Verb] = {}
    for base in sorted(LISTS[name]):
        for word, form in _inflections(base):
            forms = verbs[word].forms if word in verbs else frozenset()
            verbs[word] = Verb(word, base, _participle(base), forms | {form})
    return verbs


def guessed_verb(word: str) -> Verb:
    """Reads an unlisted word as a regular verb, going by its ending."""
    if re.fullmatch(r".{3,}ing", word):
        return Verb(word, word[:-3], word, frozenset({VerbForm.PRESENT_PARTICIPLE}))
    if re.fullmatch(r".{2,}[^e]ed", word):
        stem = re.sub(r"i$", "y", word[:-2])
        return Verb(word, stem, stem + "ing", frozenset({VerbForm.PAST}))
    if re.fullmatch(r".{2,}[^su]s", word):
        base = re.sub(r"(?<=ss|ch|sh|zz)es$|(?<=x)es$|s$", "", re.sub(r"(?<=..)ies$", "y", word))
        return Verb(word, base, _participle(base), frozenset({VerbForm.THIRD_PERSON}))
    return Verb(word, word, _participle(word), frozenset({VerbForm.BASE}))
