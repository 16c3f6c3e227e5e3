"""Cuts a text into the phrases that the lexicon knows."""

import re
from functools import cache
from typing import NamedTuple

from vqa_core.language.english import LEXICON

_LONGEST_PHRASE = 4


class Phrase(NamedTuple):
    """`kind` is `name`, `attribute`, `relation`, or empty for any other word."""

    text: str
    kind: str


@cache
def _kinds() -> dict[str, str]:
    relations, attributes = LEXICON.entries["relations"], LEXICON.entries["attributes"]
    kinds = {word: "relation" for head, words in relations.items() for word in (head, *words)}
    kinds |= {word: "attribute" for words in attributes.values() for word in words if word not in ("on", "made")}
    return kinds | {form: "name" for name in LEXICON.names for form in (name, LEXICON.plural(name))}


def phrases(question: str) -> list[Phrase]:
    """The question, cut into the longest phrases that the lexicon knows."""
    words, found = re.findall(r"\w[\w-]*", question.lower().replace("'s", " is")), []
    while words:
        for length in range(min(_LONGEST_PHRASE, len(words)), 0, -1):
            text = " ".join(words[:length])
            if kind := _kinds().get(text) or _kinds().get(LEXICON.spelling(text), ""):
                break
        found.append(Phrase(text, kind))
        words = words[length:]
    return found
