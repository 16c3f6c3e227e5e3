"""A method with its parsers and models, kept loaded between questions."""

import logging
import re
from collections.abc import Sequence
from typing import Any

import torch
from msgspec.structs import replace

from compvqa.api.answer import Answer
from compvqa.api.photos import PhotoFiles
from compvqa.config.options import compose_settings, key_of, last_of_each, take_config_dir
from compvqa.config.settings import Settings, leaves
from compvqa.machine.memory import card_bytes
from compvqa.machine.trainers import placement_of
from compvqa.report.votes import aggregator_of
from compvqa.runs.inputs import Inputs, resolve_inputs, resolve_weights
from compvqa.runs.job import make_executor
from compvqa.runs.provenance import INHERITED
from datamodules.samples import choices_of
from datamodules.storage.region_store import require_extractor
from lightning_modules.inference import inference
from models.vision.base import ImageModel, VisionRequest
from models.vision.images import Crop, QuestionImage
from vqa_core.errors import InputError
from vqa_core.io.cache import caching, fingerprint
from vqa_core.language.grammar import IllTypedError, UnknownOperationError, dependencies
from vqa_core.program import Program
from vqa_core.question import Needs, Question, Sample
from vqa_core.scene import Regions, Scene

IMAGE = "photo"
GIGABYTES_TO_SEE = 12
GIGABYTES_WITH_LLM = 22
_FOR_AN_LLM = re.compile(r"(llm|query|tools|method\.(coder|captioner|plus|llm))\b")
log = logging.getLogger(__name__)


def ask_settings(arguments: Sequence[str], photos: int = 1) -> Settings:
    """Returns the settings of an evaluation on a user's own photos. Of two values for one option, the later counts.

    The size is `full` on a card that holds its models.
    """
    folder, overrides = take_config_dir(arguments)
    needs_llm = photos > 1 or any(_FOR_AN_LLM.match(key_of(each)) for each in overrides)
    method = "pyramidcoder_plus" if needs_llm else "hybrid"

    def at_size(size: str) -> Settings:
        options = last_of_each([f"method={method}", f"size={size}", *overrides, "data=custom", "data.root=."])
        return compose_settings("eval", [*options, *([f"--config-dir={folder}"] if folder else [])])

    gigabytes = card_bytes(torch.device("cuda", 0)) / 1e9 if torch.cuda.is_available() else 0
    settings = at_size("full" if gigabytes >= GIGABYTES_TO_SEE else "small")
    if GIGABYTES_TO_SEE <= gigabytes < GIGABYTES_WITH_LLM and _has_local_llm(settings):
        settings = at_size("small")
    for key, value in settings.named.items():
        if value in ("gold", "regions", "file"):
            raise InputError(f"{key}={value} needs a data set. Name a run instead.")
    if settings.module.takes("data"):
        raise InputError(f"method={settings.name} needs a data set. See --help.")
    return settings


def _has_local_llm(settings: Settings) -> bool:
    """A served one has a `url`."""
    keys = [key for key, _ in leaves(settings.module.options, ".")]
    return any(key.endswith(".llm.name") for key in keys) and not any(key.endswith(".llm.url") for key in keys)


class LoadedMethod:
    def __init__(self, settings: Settings) -> None:
        self.name = settings.name
        self.cache = settings.cache
        self.aggregator = aggregator_of(settings.config.options)
        self.executor = make_executor(settings)
        weights = resolve_weights(settings, None)
        self.method = settings.module.build(executor=self.executor, checkpoint=weights.checkpoints.get("checkpoint"))
        if not self.method.answers_questions:
            raise InputError(f"method={settings.name} answers no questions. See --help.")
        self.method.place(placement_of(settings))
        inputs = resolve_inputs(settings, None, weights, self.method.needs, self.method.extractor)
        if inputs.names.get("regions") == "file":
            raise InputError(
                f"{weights.names['checkpoint']} was trained on a region file ({self.method.extractor}), which your "
                "photo does not have. Use method=symbolic, or a model trained with scenes=RUN regions=RUN."
            )
        self.runs = [f"{key}={inputs.names[key]}" for key in inputs.checkpoints]
        self.parsers: dict[str, Any] = inputs.parsers(self.executor, self.method.placement)
        self._check_parsers(inputs)
        self._parsed: dict[str, tuple[Scene | None, Regions | None]] = {}
        """What the scene parsers made of the latest photos, by their fingerprint."""

    def _check_parsers(self, inputs: Inputs) -> None:
        for option in self.parsers.keys() & {"scenes", "regions"}:
            if self.parsers[option].parser.detector is None:
                raise InputError(f"{inputs.names[option]} reads region files, not photos. Name another as scenes=RUN.")
        for key, run in inputs.rests_on.items():
            for flag in filter(run.get, INHERITED):
                log.warning("%s=%s is a %s run, so expect little of its answers.", key, inputs.names[key], flag)
        if "regions" in self.parsers:
            require_extractor("The model", self.method.extractor, self.parsers["regions"].parser.own_extractor())

    def look_at(self, files: PhotoFiles) -> None:
        """Has the local vision models load and encode the photo now, so that no question waits for that."""
        self._parse_photos(files)
        image = QuestionImage(files.paths)
        request = VisionRequest(Crop(image, image.whole))
        with caching(self.cache), inference(self.method, [], self.method.placement), torch.inference_mode():
            for model in self.method.frozen_models():
                if isinstance(model, ImageModel) and not model.is_served:
                    list(model.by_crop([request]))

    def answer(self, files: PhotoFiles, questions: Sequence[Question]) -> list[Answer]:
        if not questions:
            raise InputError("A question is missing, or empty.")
        samples = self._samples(files, questions)
        batch = self.method.collate(samples)
        with caching(self.cache), inference(self.method, [batch], self.method.placement) as batches:
            records = self.method.predict_step(next(batches))
        models = (*self.runs, *(model.name for model in self.method.frozen_models() if model.has_answered))
        answers = []
        for question, record in zip(questions, records, strict=True):
            named = replace(record, question_id=question.id, question=question.text, image_id=IMAGE)
            answers.append(Answer(named, files, samples[0].scene, models, self.aggregator))
        return answers

    def _samples(self, files: PhotoFiles, questions: Sequence[Question]) -> list[Sample]:
        """Sampling is seeded by a sample's id. That is its text here, so that an answer does not go by its place."""
        scene, regions = self._parse_photos(files)
        samples = [
            Sample(each.text, IMAGE, each.text, scene=scene, regions=regions, photos=files.paths) for each in questions
        ]
        if "programs" in self.parsers:
            for sample, program in zip(samples, self.parsers["programs"].parse(samples), strict=True):
                sample.program = program
        for sample, question in zip(samples, questions, strict=True):
            sample.choices = choices_of(question)
            if question.program is not None:
                self._check_program(question.program)
                sample.program = question.program
                sample.is_program_given = True
        return samples

    def _check_program(self, program: Program) -> None:
        if Needs.PROGRAM not in self.method.needs:
            raise InputError(f"'program' has no effect on method={self.name}. Use method=hybrid or method=symbolic.")
        try:
            dependencies(program, self.executor.operations)
        except (IllTypedError, UnknownOperationError) as error:
            raise InputError(f'Cannot run the program: {error}. One reads "select: cup -> query: color".') from None

    def _parse_photos(self, files: PhotoFiles) -> tuple[Scene | None, Regions | None]:
        key = fingerprint(files.paths)
        if key not in self._parsed:
            scene = self.parsers["scenes"].parse_photos(files.paths)[0] if "scenes" in self.parsers else None
            regions = self.parsers["regions"].parse_photos(files.paths)[1] if "regions" in self.parsers else None
            self._parsed = {key: (scene, regions)}
        return self._parsed[key]
