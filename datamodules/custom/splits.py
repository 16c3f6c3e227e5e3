"""Which split a user's question is in: the one that its file names, or else the one that its photo's name draws."""

import logging
import re
import unicodedata
from collections.abc import Sequence
from hashlib import sha256
from pathlib import PurePosixPath

from datamodules.reader import TRAIN
from vqa_core.errors import InputError
from vqa_core.io.columns import USUAL_NAMES, plain_name
from vqa_core.io.photos import is_photo
from vqa_core.question import BETWEEN_PHOTOS, Question

VAL = "val"
HELD_OUT_SHARE = 0.2
SPELLINGS = {spelling: name for name, spellings in USUAL_NAMES["splits"].items() for spelling in spellings}
log = logging.getLogger(__name__)


def split_name(text: str) -> str | None:
    """Returns `train`, `val` or `test` for their spellings, as `Validation` or `val2014`. Other names stay."""
    spelling = re.sub(r"(\d{4}|set|split)$", "", plain_name(text))
    return SPELLINGS.get(spelling, text.casefold()) or None


def _draw(image_id: str) -> float:
    """Returns a number from 0 to 1 that depends on a photo's name alone, without its folder, case or extension.

    Of two photos, the lower number counts, so that no held-out photo is trained on.
    """
    draws = []
    for path in map(PurePosixPath, image_id.split(BETWEEN_PHOTOS)):
        name = unicodedata.normalize("NFC", path.stem if is_photo(path.name) else path.name).casefold()
        draws.append(int.from_bytes(sha256(name.encode()).digest()[:8]) / 2**64)
    return min(draws)


def drawn_places(split: str, questions: Sequence[Question], places: Sequence[int], source: object) -> list[int]:
    """Returns those of `places` that fall to `train` or to `val`, when about a fifth of the photos are held out."""
    draws = {place: _draw(questions[place].image_id) for place in places}
    distinct = sorted(set(draws.values()))
    if len(distinct) < 2:
        raise InputError(
            f"{source} needs two photos or more with different file names, so that one can be held out for "
            "validation. Or add a `split` column."
        )
    threshold = HELD_OUT_SHARE
    if not distinct[0] < threshold <= distinct[-1]:  # one of the splits would be empty
        threshold = distinct[1] if distinct[0] >= threshold else distinct[-1]
        if split == VAL:
            log.warning("%s has so few photos that a split would be empty, so one was moved to it.", source)
    if split == TRAIN:
        return [place for place, draw in draws.items() if draw >= threshold]
    return [place for place, draw in draws.items() if draw < threshold]
