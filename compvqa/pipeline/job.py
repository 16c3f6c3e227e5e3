"""What training and evaluation share: a module with its data, and the run that they fill."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from pytorch_lightning.loggers import Logger

from compvqa.pipeline import processes
from compvqa.pipeline.inputs import Inputs
from compvqa.pipeline.settings import Settings
from compvqa.runs.folder import Run
from datamodules.datamodule import DataModule
from datamodules.tasks.base import Task
from lightning_modules.stage import Stage
from vqa_core.errors import InputError
from vqa_core.executor import Executor
from vqa_core.lexicon import Lexicon, built_in_entries, read_entries
from vqa_core.question import Needs


def make_executor(settings: Settings) -> Executor:
    """With the built-in lexicon, and the user's additions to it."""
    return Executor(Lexicon(built_in_entries(), *([read_entries(settings.lexicon)] if settings.lexicon else [])))


@dataclass(frozen=True)
class Job:
    settings: Settings
    inputs: Inputs
    module: Stage
    data: DataModule

    @property
    def task(self) -> Task:
        return self.data.task(self.module)

    def facts(self) -> dict[str, Any]:
        """For the run's description."""
        folder, needs, names = self.data.reader.folder, self.module.needs, self.inputs.names
        for option, checkpoint in self.inputs.checkpoints.items():
            folder.noted(option, [checkpoint])
        config = self.settings.config.options | dict(names)
        return {
            "config": config,
            "data_root": str(folder.root.resolve()),
            "data_fingerprints": dict(folder.fingerprints),
            "toy": self.settings.is_toy,
            "gold_programs": Needs.PROGRAM in needs and names["programs"] == "gold",
            "gold_scenes": Needs.SCENE in needs and names["scenes"] == "gold",
            "partial": len(self.task.ids) < self.task.total,
        }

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
                run = Run.start(settings, stack, **self.facts())
                loggers = stack.enter_context(_tracking(settings, run))
            processes.launch(settings)
            shared = processes.from_each(run)[0]
            assert shared is not None
            yield run or shared, loggers
            if run:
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
