"""Turns a spatial sentence into its opposite."""

import re

_PAIRS = (
    ("left", "right"),
    ("top", "bottom"),
    ("above", "below"),
    ("over", "under"),
    ("higher", "lower"),
    ("behind", "in front of"),
    ("near", "far from"),
    ("larger", "smaller"),
    ("taller", "shorter"),
    ("wider", "narrower"),
)
_OPPOSITES = {
    **dict(_PAIRS),
    **{second: first for first, second in _PAIRS},
    **dict.fromkeys(("beneath", "underneath"), "above"),
    **dict.fromkeys(("next to", "close to", "beside"), "far from"),
    "far away from": "near",
    "bigger": "smaller",
}
_SPATIAL_WORD = re.compile(rf"\b({'|'.join(_OPPOSITES)})\b", re.IGNORECASE)


def opposite_of(sentence: str) -> str | None:
    """Returns the sentence with `right` for `left`, or the like. None, unless it has just one such word."""
    swapped, count = _SPATIAL_WORD.subn(lambda word: _OPPOSITES[word[0].lower()], sentence)
    return swapped if count == 1 else None
