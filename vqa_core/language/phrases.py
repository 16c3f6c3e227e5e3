"""Cuts a text into the phrases that the lexicon knows."""

import re
from functools import cache
from typing import NamedTuple

from vqa_core.language.english import LEXICON

_LONGEST_PHRASE = 4


class Phrase(NamedTuple):
    """Some words of a text. `kind` is `name`, `attribute`, `relation`, or empty for any other word."""

    text: str
    kind: str


@cache
def _kinds() -> dict[str, str]:
    """Returns the kind of each phrase in the lexicon. A name counts before an attribute, and that before a relation."""
    relations = LEXICON.entries["relations"]
    attributes = LEXICON.entries["attributes"]
    kinds = {word: "relation" for head, words in relations.items() for word in (head, *words)}
    kinds |= {word: "attribute" for words in attributes.values() for word in words if word not in ("on", "made")}
    return kinds | {form: "name" for name in LEXICON.names for form in (name, LEXICON.plural(name))}


def phrases(question: str) -> list[Phrase]:
    """Cuts a question into the longest phrases that the lexicon knows, and single words between them."""
    words = re.findall(r"\w[\w-]*", question.lower().replace("'s", " is"))
    found = []
    while words:
        phrase = _first_phrase(words)
        found.append(phrase)
        words = words[len(phrase.text.split()) :]
    return found


def _first_phrase(words: list[str]) -> Phrase:
    for length in range(min(_LONGEST_PHRASE, len(words)), 0, -1):
        text = " ".join(words[:length])
        kind = _kinds().get(text) or _kinds().get(LEXICON.spelling(text))
        if kind:
            return Phrase(text, kind)
    return Phrase(words[0], "")
