"""Turns a spatial sentence into its opposite."""

import re
from pathlib import Path

from vqa_core.language.parsing import parse
from vqa_core.language.word_file import WordFile

_OPPOSITES = WordFile(Path(__file__).with_name("opposites.toml")).tables["opposite"]
_SPATIAL_WORD = re.compile(rf"\b({'|'.join(_OPPOSITES)})\b", re.IGNORECASE)


def opposite_of(sentence: str) -> str | None:
    """Returns the sentence with `right` for `left`, or the like, in what it claims. None if it has no such word."""
    words = list(_SPATIAL_WORD.finditer(sentence))
    swaps = [sentence[: word.start()] + _OPPOSITES[word[0].lower()] + sentence[word.end() :] for word in words]
    if len(swaps) == 1:
        return swaps[0]
    # Other spatial words only say which things are meant. The claim is the step before a program's last.
    program = parse(sentence) or ()
    for swap in swaps:
        changed = parse(swap) or ()
        if changed != program and changed[:-2] == program[:-2]:
            return swap
    return None
