"""Asks questions about photos of your own. It needs no data set, makes no run and logs nothing."""

import html
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from os.path import isfile  # unlike Path.is_file, it takes a text of any length
from pathlib import Path
from typing import Any

import torch
from msgspec.structs import replace

from compvqa.pipeline.inputs import resolve_inputs, resolve_weights
from compvqa.pipeline.job import make_executor
from compvqa.pipeline.memory import card_bytes
from compvqa.pipeline.options import compose_settings, key_of, last_of_each, take_config_dir
from compvqa.pipeline.settings import Settings
from compvqa.pipeline.trainers import placement_of
from compvqa.report.destination import write_page
from compvqa.report.page import DECIDED_BY, render, row_of
from compvqa.report.votes import aggregator_of
from compvqa.runs.provenance import INHERITED
from datamodules.samples import choices_of
from datamodules.storage.region_store import require_extractor
from lightning_modules.inference import inference
from vqa_core.cache import caching
from vqa_core.errors import InputError, printable
from vqa_core.language.instructions import parse_prompt
from vqa_core.limits import check_question
from vqa_core.photos import is_photo, open_photo
from vqa_core.question import Question, Sample
from vqa_core.record import Record, Status
from vqa_core.scene import Scene

Photos = str | PathLike[str] | Sequence[str | PathLike[str]]
IMAGE = "photo"
_FOR_AN_LLM = re.compile(r"(llm|query|tools|method\.(coder|captioner|plus|llm))\b")
log = logging.getLogger(__name__)


@dataclass(repr=False)
class Answer:
    """`record` has the whole trace. Printed, it lists the steps; in a notebook, it draws them."""

    record: Record
    photos: tuple[Path, ...]
    scene: Scene | None
    models: tuple[str, ...] = ()
    aggregator: str | None = None

    @property
    def answer(self) -> str | None:
        return self.record.answer

    @property
    def confidence(self) -> float | None:
        return self.record.confidence

    def __repr__(self) -> str:
        record = self.record
        lines = [record.question or ""]
        if record.chosen is not None:
            votes = sum(candidate.answer == record.answer for candidate in record.candidates)
            lines.append(f"  {votes} of {len(record.candidates)} programs gave this answer. The chosen one:")
            lines += [f"    {line}" for line in record.candidates[record.chosen].code.splitlines()]
        lines += [f"  {number}. {step.action} -> {step.result}" for number, step in enumerate(record.trace, 1)]
        lines.append(f"Answer: {record.answer or 'none'}{self._remarks()}")
        return "\n".join(printable(line.replace("\n", " ")) for line in lines)

    def _remarks(self) -> str:
        """What went wrong or else what decided, and the confidence, in brackets."""
        record = self.record
        remarks = []
        if record.missing:
            remarks += [f"no {thing} was found" for thing in record.missing]
        elif record.status != Status.OK:
            remarks.append(record.status.replace("_", " "))
        elif record.decided_by:
            remarks.append(DECIDED_BY[record.decided_by])
        if record.confidence is not None:
            remarks.append(f"confidence {record.confidence:.2f}")
        return f" ({'; '.join(remarks)})" if remarks else ""

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 36rem; border: 0; resize: vertical"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page_of([self]))}"></iframe>'

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the trace as a self-contained page."""
        Path(path).write_text(page_of([self]), encoding="utf-8")


def page_of(answers: Sequence[Answer]) -> str:
    """For answers about the same photos."""
    photos, scene = answers[0].photos, answers[0].scene
    rows = [row_of(answer.record, answer.aggregator) for answer in answers]
    title, scenes = " and ".join(path.name for path in photos), {IMAGE: scene} if scene else {}
    return render(title, rows, {IMAGE: photos}, scenes, models=answers[0].models)


def ask_settings(arguments: Sequence[str], photos: int = 1) -> Settings:
    """Those of an evaluation on a user's own photos. Of two values for one option, the later counts.

    The size is `full` on a card that holds its models: 12 GB for those that see, and 22 GB with a local LLM.
    """
    folder, overrides = take_config_dir(arguments)
    needs_llm = photos > 1 or any(_FOR_AN_LLM.match(key_of(each)) for each in overrides)
    method = "pyramidcoder_plus" if needs_llm else "hybrid"

    def at_size(size: str) -> Settings:
        options = last_of_each([f"method={method}", f"size={size}", *overrides, "data=custom", "data.root=."])
        return compose_settings("eval", [*options, *([f"--config-dir={folder}"] if folder else [])])

    gigabytes = card_bytes(torch.device("cuda", 0)) / 1e9 if torch.cuda.is_available() else 0
    settings = at_size("full" if gigabytes >= 12 else "small")
    if 12 <= gigabytes < 22 and "models.llm.local.LocalLLM" in settings.module.text:
        settings = at_size("small")
    for key in (key for key, value in settings.named.items() if value in ("gold", "regions", "file")):
        raise InputError(f"{key}={settings.named[key]} needs a data set. Name a run instead.")
    if settings.module.takes("data"):
        raise InputError(f"method={settings.name} needs a data set. See --help.")
    return settings


class _Method:
    """A method with its parsers, loaded."""

    def __init__(self, settings: Settings) -> None:
        executor, weights = make_executor(settings), resolve_weights(settings, None)
        self.method = method = settings.module.build(
            executor=executor, checkpoint=weights.checkpoints.get("checkpoint")
        )
        self.name, self.cache = settings.name, settings.cache
        if not method.answers_questions:
            raise InputError(f"method={settings.name} answers no questions. See --help.")
        method.place(placement_of(settings))
        inputs = resolve_inputs(settings, None, weights, method.needs, method.extractor)
        if inputs.names.get("regions") == "file":
            raise InputError(
                f"{weights.names['checkpoint']} was trained on a region file ({method.extractor}), which your photo "
                "does not have. Use method=symbolic, or a model trained with scenes=RUN regions=RUN."
            )
        self.runs = [f"{key}={inputs.names[key]}" for key in inputs.checkpoints]
        self.aggregator = aggregator_of(settings.config.options)
        self.parsers: dict[str, Any] = inputs.parsers(executor, method.placement)
        for option in self.parsers.keys() & {"scenes", "regions"}:
            if self.parsers[option].parser.detector is None:
                raise InputError(f"{inputs.names[option]} reads region files, not photos. Name another as scenes=RUN.")
        for key, run in inputs.rests_on.items():
            for flag in (flag for flag in INHERITED if run.get(flag)):
                log.warning("%s=%s is a %s run, so expect little of its answers.", key, inputs.names[key], flag)
        if "regions" in self.parsers:
            require_extractor("The model", method.extractor, self.parsers["regions"].parser.own_extractor())

    def answer(self, paths: tuple[Path, ...], questions: Sequence[str]) -> list[Answer]:
        prompts = enumerate(map(parse_prompt, questions), 1)
        asked = [Question(str(number), IMAGE, text, choices=choices) for number, (text, choices) in prompts]
        if not asked or not all(check_question(question, "Your input").text for question in asked):
            raise InputError("A question is missing, or empty.")
        # Sampling is seeded by the id, and a question's answer should not depend on its place.
        samples = [Sample(each.text, IMAGE, each.text, photos=paths, choices=choices_of(each)) for each in asked]
        if "programs" in self.parsers:
            for sample, program in zip(samples, self.parsers["programs"].parse(samples), strict=True):
                sample.program = program
        parsed = {key: self.parsers[key].parse_photos(paths) for key in self.parsers.keys() & {"scenes", "regions"}}
        for sample in samples:
            sample.scene = parsed["scenes"][0] if "scenes" in parsed else None
            sample.regions = parsed["regions"][1] if "regions" in parsed else None
        with (
            caching(self.cache),
            inference(self.method, [self.method.collate(samples)], self.method.placement) as batches,
        ):
            records = self.method.predict_step(next(batches))
        named = (
            replace(r, question_id=q.id, question=q.text, image_id=IMAGE) for q, r in zip(asked, records, strict=True)
        )
        models = (*self.runs, *(model.name for model in self.method.frozen_models() if model.has_answered))
        return [Answer(record, paths, samples[0].scene, models, self.aggregator) for record in named]


class Asker:
    """Loads a method once. Its options are those of `eval.py`, as `"llm.name=X"` or as `method="symbolic"`."""

    def __init__(self, *options: str, **named: object) -> None:
        self._options = [*options, *(f"{key}={value}" for key, value in named.items())]
        self._for_photos = {1: _Method(ask_settings(self._options))}

    def __call__(self, photos: Photos, question: str) -> Answer:
        return self.ask_all(photos, [question])[0]

    def ask_all(self, photos: Photos, questions: Sequence[str]) -> list[Answer]:
        """Several questions about one photo, or about two, which have a default method of their own."""
        if len(paths := checked_photos(photos)) not in self._for_photos:
            settings, for_one = ask_settings(self._options, len(paths)), self._for_photos[1]
            self._for_photos[len(paths)] = for_one if for_one.name == settings.name else _Method(settings)
        return self._for_photos[len(paths)].answer(paths, questions)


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


def ask_command(arguments: Sequence[str]) -> None:
    """`ask.py`: one photo or two, then questions, with options anywhere among them."""
    folder, arguments = take_config_dir(arguments)
    options = [text for text in arguments if re.fullmatch(r"[+~]*[\w.]+=.*[^?]", text) and not isfile(text)]
    rest = [text for text in arguments if text not in options]
    photos = rest[:1] + [text for text in rest[1:2] if isfile(text) or is_photo(text)]
    # A terminal in another encoding leaves bytes in the text that no tokenizer takes.
    questions = [text.encode(errors="replace").decode() for text in rest[len(photos) :]]
    settings = ask_settings([*options, *([f"--config-dir={folder}"] if folder else [])], len(photos))
    if not questions:
        raise InputError('Give a photo and a question: python ask.py PHOTO "Is the cup red?"')
    paths, out = checked_photos(photos), settings.out or settings.runs / f"{datetime.now():%Y%m%d-%H%M%S}-ask"
    page = out if out.suffix.lower() == ".html" else out / "report.html"

    def answered() -> str:
        answers = _Method(settings).answer(paths, questions)
        print(*answers, sep="\n\n")
        return page_of(answers)

    write_page(page, answered)
    print(f"Page: {page}")
