"""A method with its parsers and models, kept loaded between questions.

The method is the `_target_` of `configs/method/NAME.yaml`. `answer` calls its `predict_step`, as an evaluation does.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import torch
from msgspec.structs import replace

from compvqa.api.answer import Answer
from compvqa.api.photos import PhotoFiles
from compvqa.config.settings import Settings
from compvqa.machine.trainers import placement_of
from compvqa.report.caveats import runs_and_models
from compvqa.report.votes import aggregator_of
from compvqa.runs.inputs import Inputs, resolve_inputs, resolve_weights
from compvqa.runs.job import make_executor
from compvqa.runs.provenance import INHERITED_FLAGS
from datamodules.samples import choices_of
from datamodules.storage.region_store import require_extractor
from lightning_modules.inference import inference
from lightning_modules.stage import Stage
from models.vision.base import ImageModel, VisionRequest
from models.vision.images import Crop, QuestionImage
from vqa_core.errors import InputError
from vqa_core.io.cache import caching, fingerprint
from vqa_core.language.grammar import IllTypedError, UnknownOperationError, dependencies
from vqa_core.program import Program
from vqa_core.question import Needs, Question, Sample
from vqa_core.scene import Regions, Scene

IMAGE_ID = "photo"
log = logging.getLogger(__name__)


class _ParsedPhotos(NamedTuple):
    """What the scene parsers made of the photos with this fingerprint."""

    fingerprint: str
    scene: Scene | None
    regions: Regions | None


class LoadedMethod:
    """Answers questions about photos with the method that the settings describe, without a data set or a run."""

    def __init__(self, settings: Settings) -> None:
        self.name = settings.name
        self.cache = settings.cache
        self.aggregator = aggregator_of(settings.config.options)
        self.executor = make_executor(settings)

        weights = resolve_weights(settings, reader=None)
        checkpoint = weights.checkpoints.get("checkpoint")
        self.method: Stage = settings.module.build(executor=self.executor, checkpoint=checkpoint)
        if not self.method.answers_questions:
            raise InputError(f"method={settings.name} answers no questions. See --help.")
        self.method.place(placement_of(settings))

        inputs = resolve_inputs(settings, None, weights, self.method.needs, self.method.extractor)
        if inputs.names.get("regions") == "file":
            raise InputError(
                f"{weights.names['checkpoint']} was trained on a region file ({self.method.extractor}), which your "
                "photo does not have. Use method=symbolic, or a model trained with scenes=RUN regions=RUN."
            )
        self.runs = {option: inputs.names[option] for option in inputs.checkpoints}
        self.program_parser = inputs.program_parser(self.executor, self.method.placement)
        self.scene_parsers = inputs.scene_parsers(self.method.placement)
        self._check_inputs(inputs)
        self._latest: _ParsedPhotos | None = None

    def answer(self, files: PhotoFiles, questions: Sequence[Question]) -> list[Answer]:
        """Answers questions about the same photos, in one batch."""
        if not questions:
            raise InputError("A question is missing, or empty.")
        samples = self._samples(files, questions)
        batch = self.method.collate(samples)
        with caching(self.cache), inference(self.method, [batch], self.method.placement) as batches:
            records = self.method.predict_step(next(batches))

        answered = [model.name for model in self.method.frozen_models() if model.has_answered]
        models = tuple(runs_and_models(self.runs, answered))
        answers = []
        for question, record in zip(questions, records, strict=True):
            named = replace(record, question_id=question.id, question=question.text, image_id=IMAGE_ID)
            answers.append(Answer(named, files, samples[0].scene, models, self.aggregator))
        return answers

    def look_at(self, files: PhotoFiles) -> None:
        """Has the local vision models load and encode the photo now, so that no question waits for that."""
        self._parse_photos(files)
        image = QuestionImage(files.paths)
        request = VisionRequest(Crop(image, image.whole))
        with caching(self.cache), inference(self.method, [], self.method.placement), torch.inference_mode():
            for model in self.method.frozen_models():
                if isinstance(model, ImageModel) and not model.is_served:
                    list(model.by_crop([request]))

    def _check_inputs(self, inputs: Inputs) -> None:
        """Refuses a scene parser that cannot serve this method on a photo, and warns of runs that are not serious."""
        for option, parsed in self.scene_parsers.items():
            if parsed.parser.detector is None:
                raise InputError(f"{inputs.names[option]} reads region files, not photos. Name another as scenes=RUN.")
        for option, training in inputs.rests_on.items():
            for flag in INHERITED_FLAGS:
                if training.get(flag):
                    log.warning("%s=%s is a %s run, so expect little of its answers.", option, self.runs[option], flag)
        if "regions" in self.scene_parsers:
            require_extractor("The model", self.method.extractor, self.scene_parsers["regions"].parser.own_extractor())

    def _samples(self, files: PhotoFiles, questions: Sequence[Question]) -> list[Sample]:
        """Returns a sample for each question, with the inputs that the method needs.

        A sample's id seeds its sampling. The id is the question's text, so that its place does not change its answer.
        """
        parsed = self._parse_photos(files)
        samples = [
            Sample(each.text, IMAGE_ID, each.text, scene=parsed.scene, regions=parsed.regions, photos=files.paths)
            for each in questions
        ]
        if self.program_parser:
            for sample, program in zip(samples, self.program_parser.parse(samples), strict=True):
                sample.program = program
        for sample, question in zip(samples, questions, strict=True):
            sample.choices = choices_of(question)
            if question.program is not None:
                self._check_program(question.program)
                sample.program = question.program
                sample.is_program_given = True
        return samples

    def _check_program(self, program: Program) -> None:
        """Refuses a user's program that the method would not run, or that is ill formed."""
        if Needs.PROGRAM not in self.method.needs:
            raise InputError(f"'program' has no effect on method={self.name}. Use method=hybrid or method=symbolic.")
        try:
            dependencies(program, self.executor.operations)
        except (IllTypedError, UnknownOperationError) as error:
            raise InputError(f'Cannot run the program: {error}. One reads "select: cup -> query: color".') from None

    def _parse_photos(self, files: PhotoFiles) -> _ParsedPhotos:
        """Runs the method's scene parsers, if it has any, unless these are the photos of the last call."""
        key = fingerprint(files.paths)
        if self._latest is None or self._latest.fingerprint != key:
            scene = None
            regions = None
            if "scenes" in self.scene_parsers:
                scene, _ = self.scene_parsers["scenes"].parse_photos(files.paths)
            if "regions" in self.scene_parsers:
                _, regions = self.scene_parsers["regions"].parse_photos(files.paths)
            self._latest = _ParsedPhotos(key, scene, regions)
        return self._latest
