"""What training and evaluation both set up."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from omegaconf import DictConfig
from pytorch_lightning.loggers import Logger

from compvqa import processes
from compvqa.runs import Run
from compvqa.tracking import close_loggers, make_loggers
from datamodules.base import QuestionData
from lightning_modules.stage import Stage
from vqa_core.executor import Executor
from vqa_core.lexicon import Lexicon, built_in_entries, read_entries
from vqa_core.question import Needs


def make_executor(config: DictConfig) -> Executor:
    """With the built-in lexicon, and the user's additions to it."""
    additions = [read_entries(Path(config.lexicon).expanduser())] if config.get("lexicon") else []
    return Executor(Lexicon(built_in_entries(), *additions))


@contextmanager
def open_run(config: DictConfig, kind: str, stage: Stage, data: QuestionData) -> Iterator[tuple[Run, list[Logger]]]:
    """The first process makes the folder and has the loggers. Only then do the others start, so an error in the
    options or the data is told once."""
    _ = data.metrics  # opens the last of the data's files
    with ExitStack() as stack:
        run, loggers = None, []
        if processes.is_first(config):
            run = Run.start(
                config,
                kind,
                data_root=str(data.root.resolve()),
                data_fingerprints=dict(data.folder.fingerprints),
                toy=config.dataset == "toy",
                gold_programs=Needs.PROGRAM in stage.needs and config.programs == "gold",
                gold_scenes=Needs.SCENE in stage.needs and config.scenes == "gold",
                lock=stack,
            )
            loggers = make_loggers(config, run.folder, run.description["id"])
            stack.callback(close_loggers, loggers)
            for logger in loggers:
                logger.log_hyperparams(run.description["config"])
        processes.launch(config)
        shared = processes.from_each(run)[0]
        assert shared is not None
        yield run or shared, loggers


def finish(run: Run) -> None:
    if processes.rank() == 0:
        run.finish()
    processes.from_each("finished")
