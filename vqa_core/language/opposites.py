"""Turns a spatial sentence into its opposite."""

import re
from pathlib import Path

from vqa_core.language.word_file import WordFile

_OPPOSITES = WordFile(Path(__file__).with_name("opposites.toml")).tables["opposite"]
_SPATIAL_WORD = re.compile(rf"\b({'|'.join(_OPPOSITES)})\b", re.IGNORECASE)


def opposite_of(sentence: str) -> str | None:
    """Returns the sentence with `right` for `left`, or the like. None, unless it has just one such word."""
    swapped, count = _SPATIAL_WORD.subn(lambda word: _OPPOSITES[word[0].lower()], sentence)
    return swapped if count == 1 else None
