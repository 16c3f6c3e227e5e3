"""Which public models were trained on which collection of photos.

Visual Genome and COCO share about 50,000 photos, so a model that was trained on one has seen a part of the other.
"""

import re
from collections.abc import Collection

from datamodules.reader import Exposure

VISUAL_GENOME = "Visual Genome"
COCO = "COCO"

_TRAINED_ON = {
    r"owlvit": VISUAL_GENOME,
    r"owlv2.*(ensemble|finetuned)": COCO,  # by way of LVIS, on which the other OWLv2 checkpoints were not fine-tuned
    r"blip-vqa": VISUAL_GENOME,
    r"lxmert-(base|gqa|vqa)": VISUAL_GENOME,
}
"""A pattern for a model's name, and the photos that it was trained on."""


def photo_exposures(models: Collection[str], collection: str, benchmark: str) -> list[Exposure]:
    """Returns an Exposure for each model that has seen photos of a benchmark, which takes them from `collection`."""
    found = []
    for name in models:
        for pattern, trained_on in _TRAINED_ON.items():
            if re.search(pattern, name, re.IGNORECASE):
                share = "the" if trained_on == collection else "some of the"
                found.append(Exposure(f"{name} was trained on {trained_on}, which has {share} photos of {benchmark}"))
    return found
