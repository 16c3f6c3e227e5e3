"""Where a method's programs, scenes and regions come from: the data set, or the stages before it."""

import logging
from functools import cache, partial
from pathlib import Path

from omegaconf import DictConfig

from compvqa.runs import find_checkpoint, is_unnamed, newest_run, training_command
from compvqa.scene_parsing import SceneParsing
from compvqa.trainers import running
from datamodules.base import QuestionData
from datamodules.gqa import GQADataModule
from datamodules.region_files import find_region_files, has_labelled_regions
from datamodules.samples import ProgramOf, Samples
from datamodules.table import FORMAT, Table, write_table
from lightning_modules.program_parser import ProgramParser
from lightning_modules.scene_parser import OWN_REGIONS, SceneParser
from vqa_core.cache import build_once, digest, fingerprint
from vqa_core.executor import Executor
from vqa_core.program import Program
from vqa_core.question import Needs, Question

BATCH_SIZE = 256
log = logging.getLogger(__name__)


def _parsed_program(programs: Table[Program], question: Question) -> Program:
    return programs[question.id]


class Upstream:
    """Points the data at the sources that `programs`, `scenes` and `regions` name, and notes them in the config."""

    def __init__(self, config: DictConfig, data: QuestionData, executor: Executor) -> None:
        self.config, self.data, self.executor = config, data, executor
        self._parsing = cache(self._load_scene_parser)

    def connect(self, needs: Needs, extractor: str = "") -> None:
        """`extractor` is that of the regions on which the evaluated model was trained."""
        if isinstance(self.data, GQADataModule):
            if Needs.REGIONS in needs:
                self._connect_regions(self.data, extractor)
            if Needs.PROGRAM in needs and self.config.get("programs", "gold") != "gold":
                self._connect_programs(self.data)
            elif Needs.PROGRAM in needs and self.config.get("prior"):
                self._teacher("prior")
            if Needs.SCENE in needs:
                self._connect_scenes(self.data)

    def _checkpoint(self, option: str, stage: str, extractor: str = "") -> Path:
        checkpoint = find_checkpoint(self.config, option, stage, self.data.root, extractor)
        self.data.folder.noted(option, [checkpoint])
        return checkpoint

    def _load_scene_parser(self, data: GQADataModule, checkpoint: Path) -> SceneParsing:
        return SceneParsing(self.config, data, SceneParser.load(checkpoint))

    def _teacher(self, option: str) -> tuple[ProgramParser, Path]:
        """The executor is taught what a parser's run learned from its training split."""
        parser = ProgramParser.load(checkpoint := self._checkpoint(option, "program_parser"))
        self.executor.teach(parser.lexicon, parser.prior)
        return parser, checkpoint

    def _connect_programs(self, data: GQADataModule) -> None:
        parser, checkpoint = self._teacher("programs")

        def parse(split: str) -> ProgramOf:
            questions = data.questions(split)

            def build(folder: Path) -> None:
                loader = data.loader(Samples(questions, with_answers=False), list, BATCH_SIZE)
                with running(self.config, parser, loader, "Programs") as batches:
                    write_table(folder, ((r.question_id, r.program) for b in batches for r in parser.predict_step(b)))

            sample = (data.limit, data.seed) if questions.rows is not None else None
            key = digest(fingerprint([checkpoint]), questions.table.folder.name, sample)
            return partial(_parsed_program, Table(build_once(f"parsed-programs-v{FORMAT}-{key}", build), Program))

        data.programs_of = parse

    def _connect_regions(self, data: GQADataModule, extractor: str) -> None:
        config = self.config
        names_a_parser = config.scenes not in (None, "gold", "regions")
        if config.regions is None:
            is_own = extractor.startswith(OWN_REGIONS) if extractor else not find_region_files(data.folder)
            config.regions = (
                config.scenes if is_own and names_a_parser else "newest" if is_own and extractor else "file"
            )
        if config.regions != "file":
            checkpoint = self._checkpoint("regions", "scene_parser", extractor)
            data.regions_of = self._parsing(data, checkpoint).regions
            if is_unnamed(config.scenes):
                config.scenes = config.regions

    def _connect_scenes(self, data: GQADataModule) -> None:
        config = self.config
        if (
            config.scenes is None
            and (has_labelled_regions(data.folder) or data.folder.download)
            and not newest_run(config, stage="scene_parser", data_root=str(data.root.resolve()))
        ):
            config.scenes = "regions"
            log.info("Using scenes=regions, since no scene parser has been trained on this data. To make one:")
            log.info("  %s", training_command(config, "scene_parser"))
        if config.scenes in ("gold", "regions"):
            data.scenes_of = data.gold_scenes if config.scenes == "gold" else data.region_scenes
        else:
            checkpoint = self._checkpoint("scenes", "scene_parser")
            data.scenes_of = partial(self._parsing(data, checkpoint).scenes, checkpoint=checkpoint)
