"""Questions with programs, generated from templates and the lexicon. They have no photos and no answers."""

from datamodules.generated.reader import Generated
from datamodules.generated.templates import generate

__all__ = ["Generated", "generate"]
