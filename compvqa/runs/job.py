"""What training and evaluation share: a module with its data, and the run that they fill."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from pytorch_lightning.loggers import Logger

from compvqa.config.settings import Settings
from compvqa.config.trees import leaves
from compvqa.machine import processes
from compvqa.runs.basis import REVISION_OF, Basis, Definition, code_fingerprint, files_of_options
from compvqa.runs.description import Description
from compvqa.runs.exposure import exposures, pretrained_models
from compvqa.runs.folder import Run
from compvqa.runs.inputs import Inputs
from compvqa.runs.provenance import INHERITED_FLAGS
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
    """Returns a symbolic executor with the built-in lexicon, and the user's additions to it."""
    additions = [read_entries(settings.lexicon)] if settings.lexicon else []
    return Executor(Lexicon(built_in_entries(), *additions))


def sharing_parsers(settings: Settings, inputs: Inputs) -> AbstractContextManager[None]:
    """Starts the run's other processes early if parsers have to go over the data, so that all share that work."""
    return processes.launched(settings) if inputs.has_parsers else nullcontext()


@dataclass(frozen=True)
class RunJob:
    """A module with its data and its resolved inputs, ready to be trained or evaluated."""

    settings: Settings
    inputs: Inputs
    module: Stage
    data: DataModule
    seen: tuple[str, ...] = ()
    """A sentence for each checkpoint that was trained on some of the evaluated photos."""
    left_out: str = ""
    """A sentence that says how many photos are not evaluated because they were trained on."""

    @property
    def task(self) -> Task:
        return self.data.task(self.module)

    @cached_property
    def training_photos(self) -> SeenPhotos:
        return SeenPhotos.of(self.task.training)

    @contextmanager
    def open_run(self) -> Iterator[tuple[Run, list[Logger]]]:
        """Checks the data, opens the run folder and starts the run's processes. Leaving it finishes the run.

        The first process makes the folder and has the loggers. Only then do the others start, so an error in the
        options or the data is reported once.
        """
        settings = self.settings
        if self.data.shuffle_features and Needs.REGIONS not in self.module.needs:
            raise InputError(f"'data.shuffle_features' has no effect on {settings.name}, which reads no features.")
        self.task.check(training=settings.kind == "train")
        with ExitStack() as stack:
            own_run = None
            loggers = []
            if processes.is_first(settings):
                own_run = Run.start(settings, self._basis(), self._facts(), stack)
                loggers = stack.enter_context(_open_loggers(settings, own_run))
            stack.enter_context(processes.launched(settings))
            copy_of_run = processes.from_first(own_run)
            assert copy_of_run is not None
            yield own_run or copy_of_run, loggers
            if own_run:
                # A model that was first downloaded during the run has a revision only now.
                own_run.add_facts({"data_fingerprints": own_run.description["data_fingerprints"] | self._revisions()})
                own_run.finish()
            processes.wait_for_all()

    def _facts(self) -> Description:
        """Returns the part of the run's description that says what it does and what it rests on."""
        inputs = self.inputs
        needs = self.module.needs
        places = {option: str(path.resolve()) for option, path in inputs.checkpoints.items()}
        facts = {
            "config": self.settings.config.options | dict(inputs.names),
            "data_root": str(self.data.reader.root.resolve()),
            "data_fingerprints": self._fingerprints(),
            **self._flags(),
            "gold_programs": Needs.PROGRAM in needs and inputs.names["programs"] == "gold",
            "gold_scenes": Needs.SCENE in needs and inputs.names["scenes"] == "gold",
            "inputs": dict(inputs.names) | places,
            "rests_on": inputs.rests_on,
            "models": [],
            "precision": self._precisions(),
            "pretrained": pretrained_models(self.settings, inputs),
            "seen": self._contamination(),
            "left_out": self.left_out,
            "evaluated": [len(self.task.ids), self.task.total],
        }
        if self.settings.kind == "train":
            facts["trained_on"] = self._trained_on()
        return facts

    def _flags(self) -> dict[str, bool]:
        """Returns whether the run is a toy, partial or a control. It inherits each from every run that it rests on."""
        is_sample = len(self.task.ids) < self.task.total
        is_trial = self.settings.kind == "train" and self._training_share() < 1
        own = {
            "toy": self.settings.is_toy,
            "partial": is_sample or is_trial,
            "control": self.data.shuffle_features or self.module.is_control,
        }
        earlier_runs = self.inputs.rests_on.values()
        return {flag: own[flag] or any(run.get(flag) for run in earlier_runs) for flag in INHERITED_FLAGS}

    def _training_share(self) -> float:
        """Returns the share of the training split that is trained on, or 0 if the trainer is told to stop early."""
        return 0.0 if _is_cut_short(self.settings) else self.task.training_share

    def _trained_on(self) -> Description:
        """Returns how much is trained on. `also` has the splits besides `train`, by data set, with those of `init`."""
        trained_on: Description = {"share": self._training_share(), "photos": len(self.task.training.image_ids)}
        also = dict(self.inputs.rests_on.get("init", {}).get("trained_on", {}).get("also", {}))
        if self.data.training.also:
            also[self.settings.dataset] = list(self.data.training.also)
        if also:
            trained_on["also"] = also
        return trained_on

    def _contamination(self) -> list[str]:
        """Returns each way in which a part of the method has met the evaluated questions or their photos."""
        reader = self.data.reader
        split = self.task.split
        causes = [exposure.cause for exposure in exposures(self.settings, reader, self.inputs)]
        checks_programs = (Needs.PROGRAM | Needs.PHOTO) in self.module.needs
        has_word_lists = checks_programs or self.inputs.names.get("programs") == "builtin"
        if has_word_lists and reader.shaped_the_parser(split.name, split.image_ids):
            causes.append("the parser's templates and word lists were written against the wording of GQA's testdev")
        return [*causes, *self.seen]

    def _precisions(self) -> dict[str, str]:
        """Returns the precision of the trainer, and that of each local frozen model's weights."""
        local = [model for model in self.module.frozen_models() if not model.is_served]
        of_models = {model.name: str(model.dtype).removeprefix("torch.") for model in local}
        return {"trainer": self.module.placement.precision} | of_models

    def _code(self) -> list[Definition]:
        """Returns the classes and functions that make the results."""
        return [*self.module.code(), *map(type, self.module.frozen_models()), type(self.data.reader)]

    def _basis(self) -> Basis:
        """Returns the files and the code that the results depend on. The task must have opened its inputs."""
        module = self.settings.module
        options = dict(leaves(module.options, f"{module.key}."))
        options |= {"the lexicon": self.settings.lexicon, **self.inputs.checkpoints}
        return Basis.of(self.data.reader.folder.files_read | files_of_options(options), self._code())

    def _revisions(self) -> dict[str, str]:
        """Returns the revision of each of the hub's models that has been downloaded by now."""
        revisions = {REVISION_OF + model.name: model.revision() for model in self.module.frozen_models()}
        return {name: revision for name, revision in revisions.items() if revision}

    def _fingerprints(self) -> dict[str, str]:
        """Returns a fingerprint of each thing that must stay as it is if the run is to resume."""
        fingerprints = self._basis().fingerprints() | code_fingerprint(self._code()) | self._revisions()
        if self.settings.kind == "eval":
            fingerprints["the precision"] = digest(self._precisions())
        return fingerprints


def _is_cut_short(settings: Settings) -> bool:
    """Returns whether the trainer's options limit the training's steps, batches or time."""
    options = settings.trainer.options
    if any(options.get(key) for key in ("fast_dev_run", "overfit_batches", "max_time")):
        return True
    batches = options.get("limit_train_batches")
    takes_all_batches = batches is None or (isinstance(batches, float) and batches == 1.0)  # the integer 1 is one batch
    return options.get("max_steps", -1) >= 0 or not takes_all_batches


@contextmanager
def _open_loggers(settings: Settings, run: Run) -> Iterator[list[Logger]]:
    """Builds the run's loggers, and tells them at the end whether it succeeded."""
    loggers = [spec.build(folder=run.folder, run_id=run.description["id"]) for spec in settings.loggers]
    status = "failed"
    try:
        for logger in loggers:
            logger.log_hyperparams(run.description["config"])
        yield loggers
        status = "success"
    finally:
        for logger in loggers:
            close = getattr(logger, "close", logger.finalize)
            close(status)
