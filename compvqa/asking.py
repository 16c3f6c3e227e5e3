"""Asks questions about photos of your own. It needs no data set, makes no run and logs nothing."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch
from msgspec.structs import replace
from omegaconf import DictConfig

from compvqa.config import build, compose_ask_config
from compvqa.page import render, row_of
from compvqa.run_setup import make_executor
from compvqa.runs import find_checkpoint
from compvqa.scene_parsing import require_extractor
from compvqa.trainers import make_trainer, running
from lightning_modules.program_parser import ProgramParser
from lightning_modules.pyramidcoder import PyramidCoderStage
from lightning_modules.scene_parser import OWN_REGIONS, SceneParser
from vqa_core.errors import InputError
from vqa_core.limits import check_question
from vqa_core.photos import open_photo
from vqa_core.question import ImageSample, Needs, Question, Sample
from vqa_core.record import Record, Status
from vqa_core.scene import Regions, Scene

Photos = str | PathLike[str] | Sequence[str | PathLike[str]]
IMAGE = "photo"


@dataclass(repr=False)
class Answer:
    """`record` has the whole trace. Printed, it lists the steps; in a notebook, it draws them."""

    record: Record
    photos: tuple[Path, ...]
    scene: Scene | None

    @property
    def answer(self) -> str | None:
        return self.record.answer

    def __repr__(self) -> str:
        record = self.record
        lines = [record.question or ""]
        if record.chosen is not None:
            votes = sum(candidate.answer == record.answer for candidate in record.candidates)
            lines.append(f"  {votes} of {len(record.candidates)} programs gave this answer. The chosen one:")
            lines += [f"    {line}" for line in record.candidates[record.chosen].code.splitlines()]
        lines += [f"  {number}. {step.action} -> {step.result}" for number, step in enumerate(record.trace, 1)]
        status = "" if record.status == Status.OK else f" ({record.status.replace('_', ' ')})"
        lines.append(f"Answer: {record.answer or 'none'}{status}")
        return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 36rem; border: 0; resize: vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page_of([self]))}"></iframe>'

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the trace as a self-contained page."""
        Path(path).write_text(page_of([self]), encoding="utf-8")


def page_of(answers: Sequence[Answer]) -> str:
    """For answers about the same photos."""
    photos, scene = answers[0].photos, answers[0].scene
    rows = [row_of(answer.record) for answer in answers]
    return render(" and ".join(path.name for path in photos), rows, {IMAGE: photos}, {IMAGE: scene} if scene else {})


def _scene_parser(config: DictConfig, extractor: str) -> SceneParser:
    """One that reads photos, and makes the regions of `extractor` if the method was trained on any."""
    if extractor and not extractor.startswith(OWN_REGIONS):
        raise InputError(
            f"{config.checkpoint} was trained on a region file ({extractor}), which your photo does not have. "
            "Use method=symbolic, or a model trained with scenes=RUN regions=RUN."
        )
    option = "regions" if config.get("regions") else "scenes"
    parser = SceneParser.load(find_checkpoint(config, option, "scene_parser", Path(), extractor))
    if parser.detector is None:
        raise InputError(f"{config[option]} reads region files, not photos. Name another as scenes=RUN.")
    if extractor:
        require_extractor(config.checkpoint, extractor, parser.extractor())
    return parser


class Asker:
    """Loads a method once. Its options are those of `eval.py`, as `"llm.name=X"` or as `method="symbolic"`."""

    def __init__(self, *options: str, **named: object) -> None:
        size = "full" if torch.cuda.is_available() else "small"
        self.config = config = compose_ask_config([f"size={size}", *options, *(f"{k}={v}" for k, v in named.items())])
        executor, nowhere = make_executor(config), Path()
        checkpoint = find_checkpoint(config, "checkpoint", config.stage, nowhere) if "checkpoint" in config else None
        self.method = method = build(config.method, executor=executor, checkpoint=checkpoint)
        self.parser = self.scene_parser = None
        if isinstance(method, PyramidCoderStage):
            method.trainer = make_trainer(config, [])
            method.setup("predict")
        if Needs.PROGRAM in method.needs:
            self.parser = ProgramParser.load(find_checkpoint(config, "programs", "program_parser", nowhere))
            executor.teach(self.parser.lexicon, self.parser.prior)
        if method.needs & (Needs.SCENE | Needs.REGIONS):
            self.scene_parser = _scene_parser(config, method.hparams.get("extractor", ""))

    def __call__(self, photos: Photos, question: str) -> Answer:
        return self.ask_all(photos, [question])[0]

    def ask_all(self, photos: Photos, questions: Sequence[str]) -> list[Answer]:
        """Several questions about one photo, or about two."""
        paths = checked_photos(photos)
        asked = [Question(str(n), IMAGE, " ".join(text.split())) for n, text in enumerate(questions, 1)]
        if not asked or not all(check_question(question, "Your input").text for question in asked):
            raise InputError("A question is missing, or empty.")
        # Sampling is seeded by the id, and a question's answer should not depend on its place.
        samples = [Sample(question.text, IMAGE, question.text, photos=paths) for question in asked]
        if self.parser:
            with running(self.config, self.parser, [samples]) as batches:
                for sample, record in zip(samples, self.parser.predict_step(next(batches)), strict=True):
                    sample.program = record.program or ()
        if self.scene_parser:
            scene, regions = self._look(self.scene_parser, paths)
            for sample in samples:
                sample.scene, sample.regions = scene, regions
        with running(self.config, self.method, [self.method.collate(samples)]) as batches:
            records = self.method.predict_step(next(batches))
        named = (
            replace(r, question_id=q.id, question=q.text, image_id=IMAGE) for q, r in zip(asked, records, strict=True)
        )
        return [Answer(record, paths, samples[0].scene) for record in named]

    def _look(self, parser: SceneParser, paths: tuple[Path, ...]) -> tuple[Scene, Regions]:
        with running(self.config, parser, [parser.photo_collator()([ImageSample(IMAGE, paths)])]) as batches:
            ((found, _),) = parser.read_photos(next(batches))
        regions = Regions(found.boxes, found.features)
        with running(self.config, parser, [parser.collate([ImageSample(IMAGE, found=regions)])]) as batches:
            return parser.parse(next(batches))[0], regions


def checked_photos(photos: Photos) -> tuple[Path, ...]:
    paths = tuple(Path(path).expanduser() for path in ([photos] if isinstance(photos, str | PathLike) else photos))
    if len(paths) not in (1, 2):
        raise InputError(f"Give one photo or two, not {len(paths)}.")
    for path in paths:
        open_photo(path)
    return paths


def ask(photos: Photos, question: str, *options: str, **named: object) -> Answer:
    """One question. For more, keep an `Asker`, which loads its models once."""
    return Asker(*options, **named)(photos, question)
