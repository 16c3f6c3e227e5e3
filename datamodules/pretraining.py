"""Which public models were trained on which collection of photos.

LVIS labels COCO's photos, and about half of Visual Genome's photos are COCO's. So a model that was trained on any of
the three has seen photos of every benchmark that is built on COCO or Visual Genome.
"""

import re
from collections.abc import Collection

from datamodules.reader import Exposure

_TRAINED_ON = {
    r"owlvit": "Visual Genome",
    r"owlv2.*(ensemble|finetuned)": "LVIS",  # the other OWLv2 checkpoints were not fine-tuned on it
    r"blip-vqa": "Visual Genome",
    r"lxmert-(base|gqa|vqa)": "Visual Genome and COCO",
}
"""A pattern for a model's name, and the photos that it was trained on."""


def photo_exposures(models: Collection[str], benchmark: str) -> list[Exposure]:
    """Returns an Exposure for each model that has seen photos of a benchmark on COCO or Visual Genome."""
    found = []
    for name in models:
        for pattern, trained_on in _TRAINED_ON.items():
            if re.search(pattern, name, re.IGNORECASE):
                found.append(Exposure(f"{name} was trained on {trained_on}, which shares photos with {benchmark}"))
    return found
