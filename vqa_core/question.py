"""A question as the data set labels it, and the part of it that a method may see."""

from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path

from msgspec import Struct

from vqa_core.program import Program
from vqa_core.scene import Regions, Scene

BETWEEN_PHOTOS = " | "
"""In a user's data, an image id is the path of a question's photo, or those of its two with this between them."""


class Question(Struct, frozen=True, gc=False, array_like=True):
    """A question with its labels. Whatever the data set does not give is None.

    `answers` are those of VQAv2's ten annotators, or all that a user accepts. `object_ids` has an entry for each
    mention of an object in the question and in its full answer. `choices` are a multiple-choice question's, `columns`
    the rest of its row in a user's file, and `split` the one that this file puts it in.

    Prepared tables store the fields by position, so a new one goes at the end.
    """

    id: str
    image_id: str
    text: str
    answer: str | None = None
    program: Program | None = None
    is_balanced: bool = True
    structural_type: str | None = None
    semantic_type: str | None = None
    detailed_type: str | None = None
    group: str | None = None
    entailed: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()
    object_ids: tuple[str, ...] | None = None
    choices: tuple[str, ...] = ()
    category: str | None = None
    columns: dict[str, str] | None = None
    split: str | None = None


class Choices(Struct, frozen=True, gc=False):
    """The answers that are in a question's scope, and those of them that make sense."""

    valid: tuple[str, ...]
    plausible: tuple[str, ...]


class Needs(Flag):
    """The inputs of a method besides the question's text. Nothing else is loaded."""

    TEXT_ONLY = 0
    PROGRAM = auto()
    SCENE = auto()
    REGIONS = auto()
    PHOTO = auto()


@dataclass(slots=True)
class Sample:
    """A method's input. It has the answer only during training.

    With `is_program_given`, a user wrote the program, and it runs as it is, whatever the question's wording.
    """

    id: str
    image_id: str
    text: str
    answer: str | None = None
    program: Program = ()
    scene: Scene | None = None
    regions: Regions | None = None
    photos: tuple[Path, ...] = ()
    choices: tuple[str, ...] = ()
    is_program_given: bool = False


@dataclass(slots=True)
class ImageSample:
    """The scene parser's input. Whatever a step does not need is None.

    `found` are a detector's regions, and `labelled` their names when they come from a file. `at_gold_boxes` has the
    features at the boxes of `gold`.
    """

    id: str
    photos: tuple[Path, ...] = ()
    gold: Scene | None = None
    found: Regions | None = None
    labelled: Scene | None = None
    at_gold_boxes: Regions | None = None
