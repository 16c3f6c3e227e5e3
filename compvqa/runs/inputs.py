"""Resolves, in one place, where a module's checkpoint, programs, scenes and regions come from."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from compvqa.config.settings import UNNAMED, Settings
from compvqa.runs import provenance
from compvqa.runs.finding import checkpoint_in, newest_run, require_newest_run, training_command
from compvqa.runs.provenance import Provenance
from datamodules import sources
from datamodules.formats.region_files import find_region_files, has_labelled_regions
from datamodules.reader import Reader
from datamodules.sources import Sources
from datamodules.splits import Split
from lightning_modules.inference import Placement
from lightning_modules.parsed_programs import ParsedPrograms
from lightning_modules.program_parser.module import BUILTIN, ProgramParser
from lightning_modules.scene_parser.module import OWN_REGIONS, SceneParser
from lightning_modules.scene_parser.parsed_scenes import ParsedScenes
from models.vision.tuned_folder import checkpoint_of
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.question import Needs

TUNED_VISION = "vision.name"
"""The key of a fine-tuned vision model among a job's inputs."""
_FROM_THE_DATA: dict[str, dict[str, Callable[[Split], Any]]] = {
    "programs": {"gold": sources.gold_programs},
    "scenes": {"gold": sources.gold_scenes, "regions": sources.region_scenes},
    "regions": {"file": sources.file_regions},
}
"""For each input, the keywords that take it from the data set itself, with their sources."""
_MADE_BY = {
    "programs": "program_parser",
    "prior": "program_parser",
    "scenes": "scene_parser",
    "regions": "scene_parser",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """Where a module's inputs come from, by option."""

    names: Mapping[str, str] = field(default_factory=dict)
    """What each option came to: a run, or a keyword such as `gold`."""
    checkpoints: Mapping[str, Path] = field(default_factory=dict)
    """The checkpoints of those that are runs."""

    def __or__(self, other: "Inputs") -> "Inputs":
        return Inputs({**self.names, **other.names}, {**self.checkpoints, **other.checkpoints})

    @cached_property
    def rests_on(self) -> dict[str, Provenance]:
        """What each checkpoint knows of its training. Only that of `init` may be from an unfinished one."""
        return {
            option: provenance.of_checkpoint(path, must_be_finished=option != "init")
            for option, path in self.checkpoints.items()
        }

    @property
    def has_parsers(self) -> bool:
        """Whether a trained parser gives the programs, the scenes or the regions."""
        return any(option in _FROM_THE_DATA for option in self.checkpoints)

    def program_parser(self, executor: Executor, placement: Placement) -> ParsedPrograms | None:
        """Loads the parser that gives the programs, if one does, and teaches the executor its lexicon and prior.

        With gold programs, the executor learns those from the parser that `prior` names.
        """
        path = self.checkpoints.get("programs") or self.checkpoints.get("prior")
        if not path:
            return None
        parser = ProgramParser.load(path)
        executor.teach(parser.lexicon, parser.prior)
        return ParsedPrograms(parser, placement) if "programs" in self.checkpoints else None

    def scene_parsers(self, placement: Placement, workers: int = 0) -> dict[str, ParsedScenes]:
        """Loads the parsers that give `scenes` and `regions`, by option. One that gives both is loaded once."""
        paths = {option: path for option, path in self.checkpoints.items() if option in ("scenes", "regions")}
        distinct = dict.fromkeys(paths.values())
        loaded = {path: ParsedScenes(SceneParser.load(path), placement, workers) for path in distinct}
        return {option: loaded[path] for option, path in paths.items()}

    def sources(self, executor: Executor, placement: Placement, workers: int) -> Sources:
        """Loads the parsers, and returns the sources of programs, scenes and regions for a DataModule."""
        found = {}
        for option, name in self.names.items():
            if name in _FROM_THE_DATA.get(option, ()):
                found[option] = _FROM_THE_DATA[option][name]
        program_parser = self.program_parser(executor, placement)
        if program_parser:
            found["programs"] = program_parser.programs
        for option, parser in self.scene_parsers(placement, workers).items():
            found[option] = parser.scenes if option == "scenes" else parser.regions
        return Sources(**found)


def resolve_weights(settings: Settings, reader: Reader | None) -> Inputs:
    """Finds the checkpoint that is evaluated or that a training starts from, and that of a fine-tuned vision model."""
    names: dict[str, str | None] = {}
    if "checkpoint" in settings.named:
        names["checkpoint"] = settings.named["checkpoint"]
    if settings.named.get("init"):
        names["init"] = settings.named["init"]
    weights = _find_checkpoints(settings, reader, names)

    vision = settings.local_vision_name
    tuned = checkpoint_of(vision) if vision else None
    if vision and tuned:
        return weights | Inputs({TUNED_VISION: vision}, {TUNED_VISION: tuned})
    return weights


def resolve_inputs(settings: Settings, reader: Reader | None, weights: Inputs, needs: Needs, extractor: str) -> Inputs:
    """Returns the `weights` together with a source for each input in `needs`.

    `extractor` made the regions on which the weights were trained. Without a `reader` there is no data set.
    """
    named = _as_in_training(settings, reader, weights, needs)
    named |= {option: name for option, name in settings.named.items() if name}

    names: dict[str, str | None] = {}
    if Needs.REGIONS in needs:
        names["regions"] = named.get("regions") or _default_regions(named.get("scenes"), reader, extractor)
    if Needs.PROGRAM in needs:
        names["programs"] = named.get("programs")
    if named.get("prior"):
        if named.get("programs") != "gold":
            raise InputError("'prior' has no effect unless programs=gold: parsed programs come with their own prior.")
        names["prior"] = named["prior"]
    if Needs.SCENE in needs:
        names["scenes"] = named.get("scenes")
        has_parsed_regions = names.get("regions", "file") != "file"
        if not names["scenes"] and not has_parsed_regions:
            names["scenes"] = _default_scenes(settings, reader)

    inputs = weights | _find_checkpoints(settings, reader, names, extractor)
    _ = inputs.rests_on  # refuses a checkpoint that is damaged or unfinished
    return inputs


def _find_checkpoints(
    settings: Settings, reader: Reader | None, wanted: Mapping[str, str | None], extractor: str = ""
) -> Inputs:
    """Finds the checkpoint for each option that needs one.

    An unnamed option gets the newest run that fits. Unnamed scenes come from the parser of the regions, if any.
    """
    names: dict[str, str] = {}
    checkpoints: dict[str, Path] = {}
    for option, name in wanted.items():
        stage = _MADE_BY.get(option, settings.name)
        if name and name not in UNNAMED:
            names[option] = name
        elif option == "scenes" and "regions" in checkpoints:
            names[option] = names["regions"]
        else:
            facts = {"extractor": extractor} if extractor and option == "regions" else _on_same_data(reader)
            names[option] = str(require_newest_run(settings, option, stage, **facts))

        if name == "builtin" and stage == "program_parser":
            checkpoints[option] = BUILTIN
        elif name not in _FROM_THE_DATA.get(option, ()):
            checkpoints[option] = checkpoint_in(option, names[option], stage)
    return Inputs(names, checkpoints)


def _on_same_data(reader: Reader | None) -> dict[str, str]:
    """Returns the facts by which a run was trained on this data. Data that borrows its models asks for none."""
    if reader is None or reader.borrows_models:
        return {}
    return {"data_root": str(reader.root.resolve())}


def _as_in_training(settings: Settings, reader: Reader | None, weights: Inputs, needs: Needs) -> dict[str, str]:
    """Returns the programs and scenes that the weights were trained on, unless they were gold or this data has none."""
    training: Provenance = next(iter(weights.rests_on.values()), {})
    trained_with = training.get("inputs", {})
    kept = {}
    for option, need in (("programs", Needs.PROGRAM), ("scenes", Needs.SCENE)):
        if need in needs and trained_with.get(option, "gold") != "gold":
            kept[option] = trained_with[option]
    has_parsed_regions = trained_with.get("regions", "file") != "file"  # then the scene parser is found by those
    if has_parsed_regions or (kept.get("scenes") == "regions" and not _has_region_scenes(reader)):
        kept.pop("scenes", None)

    for option, name in kept.items():
        if option in settings.named and not settings.named[option]:
            if name not in _FROM_THE_DATA[option] and not Path(name).exists():
                raise InputError(
                    f"The model was trained with {option}={name}, which is gone. Name a run as {option}=RUN."
                )
            log.info("Using %s=%s, as in training.", option, name)
    return kept


def _has_region_scenes(reader: Reader | None) -> bool:
    """Returns whether the data has, or may download, a region file with labels to build scene graphs from."""
    return bool(reader and (has_labelled_regions(reader.folder) or reader.folder.download))


def _default_regions(scenes: str | None, reader: Reader | None, extractor: str) -> str:
    """Returns the kind of regions that the weights were trained on.

    New weights, which have no `extractor`, get the region file, or without one the regions of the scene parser.
    """
    scene_parser = scenes if scenes not in ("gold", "regions") else None
    if extractor:
        return (scene_parser or "newest") if extractor.startswith(OWN_REGIONS) else "file"
    if scene_parser and not (reader and find_region_files(reader.folder)):
        return scene_parser
    return "file"


def _default_scenes(settings: Settings, reader: Reader | None) -> str | None:
    """Returns None for the newest scene parser, or `regions` if only the region file can give scenes. Never gold."""
    if not _has_region_scenes(reader) or newest_run(settings, stage="scene_parser", **_on_same_data(reader)):
        return None
    log.info("Using scenes=regions, since no scene parser has been trained on this data. To make one:")
    log.info("  %s", training_command(settings, "scene_parser", on_this_data=True))
    return "regions"
