"""Where a split's programs, scenes and regions come from. These are the data set's own; a trained parser is another."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter

from datamodules.samples import ProgramOf, Scenes
from datamodules.splits import Split
from datamodules.storage.region_store import RegionStore
from vqa_core.errors import InputError, some_of
from vqa_core.scene import Scene


def gold_programs(split: Split) -> ProgramOf:
    """Returns a function that gives a question's own program. Every question of the split must have one."""
    if split.questions.summary.without_program:
        lacking = [question.id for question in split.questions if not question.program]
        raise InputError(
            f"{len(lacking)} questions of the {split.name} split in {split.reader.root} have no program "
            f"({some_of(lacking)}). A parser's training needs them all; for anything else, pass one as programs=RUN."
        )
    return attrgetter("program")


def gold_scenes(split: Split) -> Mapping[str, Scene]:
    """Returns the split's gold scene graphs. Every image must have one."""
    split.require_images(split.graphs, f"scene graph in {split.graph_file}")
    return split.graphs


def region_scenes(split: Split) -> Scenes:
    """Returns scenes that are made from the labels in the split's region files."""
    return split.region_scenes


def file_regions(split: Split) -> RegionStore:
    """Returns the region features in the data folder."""
    return split.file_regions


@dataclass(frozen=True)
class Sources:
    """For each input of a method, the function that gives it for a split."""

    programs: Callable[[Split], ProgramOf] = gold_programs
    scenes: Callable[[Split], Scenes] = region_scenes
    regions: Callable[[Split], RegionStore] = file_regions
