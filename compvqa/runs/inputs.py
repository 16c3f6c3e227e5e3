"""Resolves, in one place, where a module's checkpoint, programs, scenes and regions come from."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from compvqa.config.settings import Settings, local_vision_name
from compvqa.runs import provenance
from compvqa.runs.finding import UNNAMED, checkpoint_in, newest_run, require_newest_run, training_command
from datamodules import sources
from datamodules.formats.region_files import find_region_files, has_labelled_regions
from datamodules.reader import Reader
from datamodules.sources import Sources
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
_OWN_SOURCES: dict[str, dict[str, Any]] = {
    "programs": {"gold": sources.gold_programs},
    "scenes": {"gold": sources.gold_scenes, "regions": sources.region_scenes},
    "regions": {"file": sources.file_regions},
}
_MADE_BY = {
    "programs": "program_parser",
    "prior": "program_parser",
    "scenes": "scene_parser",
    "regions": "scene_parser",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inputs:
    """`names` has what each option came to: a run, or a keyword for the data set's own. `checkpoints` are the runs'."""

    names: Mapping[str, str] = field(default_factory=dict)
    checkpoints: Mapping[str, Path] = field(default_factory=dict)

    @cached_property
    def rests_on(self) -> dict[str, dict[str, Any]]:
        """What each checkpoint knows of its training."""
        return {key: provenance.of_checkpoint(path, key != "init") for key, path in self.checkpoints.items()}

    @property
    def has_parsers(self) -> bool:
        return bool(self.checkpoints.keys() & _OWN_SOURCES.keys())

    def parsers(self, executor: Executor, placement: Placement, workers: int = 0) -> dict[str, Any]:
        """Loads them, by option. The executor is taught what the program parser learned from its training split."""
        scene_parser = cache(lambda path: ParsedScenes(SceneParser.load(path), placement, workers))
        parsers: dict[str, Any] = {}
        for option, path in self.checkpoints.items():
            if option in ("programs", "prior"):
                parsers[option] = ParsedPrograms(parser := ProgramParser.load(path), placement)
                executor.teach(parser.lexicon, parser.prior)
            elif option in ("scenes", "regions"):
                parsers[option] = scene_parser(path)
        return parsers

    def sources(self, executor: Executor, placement: Placement, workers: int) -> Sources:
        parsers, found = self.parsers(executor, placement, workers), {}
        for option in self.names.keys() & _OWN_SOURCES.keys():
            found[option] = (
                getattr(parsers[option], option) if option in parsers else _OWN_SOURCES[option][self.names[option]]
            )
        return Sources(**found)


def _same_data(reader: Reader | None) -> dict[str, str]:
    return {} if reader is None or reader.borrows_models else {"data_root": str(reader.root.resolve())}


def _with_checkpoints(settings: Settings, reader: Reader | None, names: dict[str, Any], extractor: str = "") -> Inputs:
    """Whatever is still unnamed is the newest run of its stage that fits."""
    checkpoints = {}
    for option, name in names.items():
        stage = _MADE_BY.get(option, settings.name)
        if name in _OWN_SOURCES.get(option, ()):
            continue
        if name == "builtin" and stage == "program_parser":
            checkpoints[option] = BUILTIN
            continue
        if option == "scenes" and name in UNNAMED and "regions" in checkpoints:
            names[option] = names["regions"]
        elif name in UNNAMED:
            wanted = {"extractor": extractor} if extractor and option == "regions" else _same_data(reader)
            names[option] = str(require_newest_run(settings, option, stage, **wanted))
        checkpoints[option] = checkpoint_in(option, names[option], stage)
    return Inputs(names, checkpoints)


def resolve_weights(settings: Settings, reader: Reader | None) -> Inputs:
    """The checkpoint that is evaluated, or that a training starts from, and that of a fine-tuned vision model."""
    named = settings.named
    wanted = [key for key in ("checkpoint", "init") if key in named and (named[key] or key == "checkpoint")]
    weights = _with_checkpoints(settings, reader, {key: named[key] for key in wanted})
    vision = local_vision_name(settings)
    tuned = checkpoint_of(vision) if vision else None
    if vision and tuned:
        return Inputs({**weights.names, TUNED_VISION: vision}, {**weights.checkpoints, TUNED_VISION: tuned})
    return weights


def resolve_inputs(settings: Settings, reader: Reader | None, weights: Inputs, needs: Needs, extractor: str) -> Inputs:
    """`extractor` made the regions on which the weights were trained. Without a reader there is no data set."""
    named = _as_in_training(settings, reader, weights, needs) | {
        key: name for key, name in settings.named.items() if name
    }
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
        has_parser = names.get("regions", "file") != "file"
        names["scenes"] = named.get("scenes") or (None if has_parser else _default_scenes(settings, reader))
    inputs = _with_checkpoints(settings, reader, names, extractor)
    inputs = Inputs({**weights.names, **inputs.names}, {**weights.checkpoints, **inputs.checkpoints})
    _ = inputs.rests_on  # refuses a checkpoint that is damaged or unfinished
    return inputs


def _as_in_training(settings: Settings, reader: Reader | None, weights: Inputs, needs: Needs) -> dict[str, Any]:
    """The programs and scenes on which the weights were trained, unless those were gold or this data has none."""
    inputs = next((dict(facts.get("inputs", {})) for facts in weights.rests_on.values()), {})
    needed = [key for key, need in (("programs", Needs.PROGRAM), ("scenes", Needs.SCENE)) if need in needs]
    can_have = {"gold": False, "regions": _has_region_scenes(reader)}
    kept = {key: inputs[key] for key in needed if key in inputs and can_have.get(inputs[key], True)}
    if inputs.get("regions", "file") != "file":  # the scene parser is then found by the regions that it makes
        kept.pop("scenes", None)
    for key, name in kept.items():
        if not settings.named.get(key) and key in settings.named:
            if name not in _OWN_SOURCES[key] and not Path(name).exists():
                raise InputError(f"The model was trained with {key}={name}, which is gone. Name a run as {key}=RUN.")
            log.info("Using %s=%s, as in training.", key, name)
    return kept


def _has_region_scenes(reader: Reader | None) -> bool:
    return bool(reader and (has_labelled_regions(reader.folder) or reader.folder.download))


def _default_regions(scenes: str | None, reader: Reader | None, extractor: str) -> str:
    """Those that the weights were trained on. For new weights, the region file, or without one the scene parser's."""
    names_a_parser = scenes not in (None, "gold", "regions")
    if extractor and not extractor.startswith(OWN_REGIONS):
        return "file"
    if not extractor and (not names_a_parser or (reader and find_region_files(reader.folder))):
        return "file"
    return str(scenes) if names_a_parser else "newest"


def _default_scenes(settings: Settings, reader: Reader | None) -> str | None:
    """The newest scene parser's, and never gold."""
    if not _has_region_scenes(reader) or newest_run(settings, stage="scene_parser", **_same_data(reader)):
        return None
    log.info("Using scenes=regions, since no scene parser has been trained on this data. To make one:")
    log.info("  %s", training_command(settings, "scene_parser", on_this_data=True))
    return "regions"
