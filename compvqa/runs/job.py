"""What training and evaluation share: a module with its data, and the run that they fill."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pytorch_lightning.loggers import Logger

from compvqa.config.settings import Settings, leaves
from compvqa.machine import processes
from compvqa.runs.basis import REVISION_OF, Basis, code_fingerprint, files_of_options
from compvqa.runs.exposure import exposures, pretrained_models
from compvqa.runs.folder import Run
from compvqa.runs.inputs import Inputs
from compvqa.runs.provenance import INHERITED
from datamodules.datamodule import DataModule
from datamodules.seen_photos import SeenPhotos
from datamodules.tasks.base import Task
from lightning_modules.stage import Stage
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.io.cache import digest
from vqa_core.language.lexicon import Lexicon, built_in_entries, read_entries
from vqa_core.question import Needs


def make_executor(settings: Settings) -> Executor:
    """With the built-in lexicon, and the user's additions to it."""
    return Executor(Lexicon(built_in_entries(), *([read_entries(settings.lexicon)] if settings.lexicon else [])))


def sharing_parsers(settings: Settings, inputs: Inputs) -> AbstractContextManager[None]:
    """Starts the run's other processes early if parsers have to go over the data, so that all share that work."""
    return processes.launched(settings) if inputs.has_parsers else nullcontext()


def _is_cut_short(settings: Settings) -> bool:
    options = settings.trainer.options
    limits = (options.get(key) for key in ("fast_dev_run", "overfit_batches", "max_time"))
    batches = options.get("limit_train_batches")
    return any(limits) or options.get("max_steps", -1) >= 0 or (batches is not None and repr(batches) != "1.0")


@dataclass(frozen=True)
class Job:
    """`seen` says which of the evaluated photos were trained on, and `left_out` how many were dropped for that."""

    settings: Settings
    inputs: Inputs
    module: Stage
    data: DataModule
    seen: tuple[str, ...] = ()
    left_out: str = ""

    @property
    def task(self) -> Task:
        return self.data.task(self.module)

    @cached_property
    def training_photos(self) -> SeenPhotos:
        return SeenPhotos.of(self.task.training)

    def facts(self) -> dict[str, Any]:
        """For the run's description. A result inherits the flags of every run that it rests on."""
        settings, inputs, needs = self.settings, self.inputs, self.module.needs
        root, trained_on = str(self.data.reader.root.resolve()), {}
        flags = {
            "toy": settings.is_toy,
            "partial": len(self.task.ids) < self.task.total,
            "control": self.data.shuffle_features or self.module.is_control,
        }
        if settings.kind == "train":
            share = 0.0 if _is_cut_short(settings) else self.task.training_share
            flags["partial"] |= share < 1
            earlier = inputs.rests_on.get("init", {}).get("trained_on", {}).get("also", {})
            also = earlier | ({settings.dataset: list(self.data.training.also)} if self.data.training.also else {})
            photos = len(self.task.training.image_ids)
            trained_on = {"trained_on": {"share": share, "photos": photos, **({"also": also} if also else {})}}
        places = {key: str(path.resolve()) for key, path in inputs.checkpoints.items()}
        return {
            "config": settings.config.options | dict(inputs.names),
            "data_root": root,
            "data_fingerprints": self._fingerprints(),
            **{flag: flags[flag] or any(run.get(flag) for run in inputs.rests_on.values()) for flag in INHERITED},
            "gold_programs": Needs.PROGRAM in needs and inputs.names["programs"] == "gold",
            "gold_scenes": Needs.SCENE in needs and inputs.names["scenes"] == "gold",
            "inputs": dict(inputs.names) | places,
            "rests_on": inputs.rests_on,
            "models": [],
            "precision": self._precisions(),
            "pretrained": pretrained_models(settings, inputs),
            "seen": self._all_seen(),
            "left_out": self.left_out,
            "evaluated": [len(self.task.ids), self.task.total],
            **trained_on,
        }

    def _all_seen(self) -> list[str]:
        """Returns each way in which a part of the method has met the evaluated questions or their photos."""
        reader, split = self.data.reader, self.task.split
        causes = [exposure.cause for exposure in exposures(self.settings, reader, self.inputs)]
        checks_programs = Needs.PROGRAM | Needs.PHOTO in self.module.needs
        has_word_lists = checks_programs or self.inputs.names.get("programs") == "builtin"
        if has_word_lists and reader.shaped_the_parser(split.name, split.image_ids):
            causes.append("the parser's templates and word lists were written against the wording of GQA's testdev")
        return [*causes, *self.seen]

    def _precisions(self) -> dict[str, str]:
        """What `auto` came to: for the trainer, and for the weights of each frozen model on this machine."""
        local = [model for model in self.module.frozen_models() if not model.is_served]
        weights = {model.name: str(model.dtype).removeprefix("torch.") for model in local}
        return {"trainer": self.module.placement.precision} | weights

    def _code(self) -> list[Any]:
        """The classes and functions that make the results."""
        return [*self.module.code(), *map(type, self.module.frozen_models()), type(self.data.reader)]

    def _basis(self) -> Basis:
        """Once the task has opened its inputs."""
        settings = self.settings
        options = dict(leaves(settings.module.options, f"{settings.module.key}."))
        options |= {"the lexicon": settings.lexicon, **self.inputs.checkpoints}
        return Basis.of(self.data.reader.folder.files_read | files_of_options(options), self._code())

    def _revisions(self) -> dict[str, str]:
        """Of the hub's models that have been downloaded by now."""
        revisions = {REVISION_OF + model.name: model.revision() for model in self.module.frozen_models()}
        return {name: revision for name, revision in revisions.items() if revision}

    def _fingerprints(self) -> dict[str, str]:
        """Of all that must stay as it is if the run is to resume."""
        fingerprints = self._basis().fingerprints() | code_fingerprint(self._code()) | self._revisions()
        if self.settings.kind == "eval":
            fingerprints["the precision"] = digest(self._precisions())
        return fingerprints

    @contextmanager
    def open_run(self) -> Iterator[tuple[Run, list[Logger]]]:
        """The first process makes the folder and has the loggers. Only then do the others start, so an error in the
        options or the data is told once."""
        settings = self.settings
        if self.data.shuffle_features and Needs.REGIONS not in self.module.needs:
            raise InputError(f"'data.shuffle_features' has no effect on {settings.name}, which reads no features.")
        self.task.check(training=settings.kind == "train")
        with ExitStack() as stack:
            run, loggers = None, []
            if processes.is_first(settings):
                run = Run.start(settings, stack, self._basis(), **self.facts())
                loggers = stack.enter_context(_tracking(settings, run))
            stack.enter_context(processes.launched(settings))
            shared = processes.from_each(run)[0]
            assert shared is not None
            yield run or shared, loggers
            if run:
                run.description["data_fingerprints"] |= self._revisions()
                run.finish()
            processes.from_each("finished")


@contextmanager
def _tracking(settings: Settings, run: Run) -> Iterator[list[Logger]]:
    loggers = [spec.build(folder=run.folder, run_id=run.description["id"]) for spec in settings.loggers]
    status = "failed"
    try:
        for logger in loggers:
            logger.log_hyperparams(run.description["config"])
        yield loggers
        status = "success"
    finally:
        for logger in loggers:
            getattr(logger, "close", logger.finalize)(status)
