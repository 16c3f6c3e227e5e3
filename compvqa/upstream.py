"""Where a method's programs come from: the data set, or a trained parser."""

from omegaconf import DictConfig
from torch.utils.data import DataLoader

from compvqa.runs import find_checkpoint
from compvqa.tracking import make_trainer
from datamodules.gqa import GQADataModule
from datamodules.samples import Samples
from lightning_modules.program_parser import ProgramParser
from vqa_core.executor import Executor
from vqa_core.program import Program

BATCH_SIZE = 256


def parse_programs(
    config: DictConfig, data: GQADataModule, executor: Executor, splits: list[str]
) -> dict[str, Program] | None:
    """The programs of `programs=RUN` by question id, or None for `programs=gold`.

    The executor is taught what the parser's run learned from its training split.
    """
    if config.programs == "gold":
        return None
    parser = ProgramParser.load(find_checkpoint(config, "programs", "program_parser", data.root))
    executor.teach(parser.lexicon, parser.prior)
    samples = Samples([question for split in splits for question in data.questions(split)], with_answers=False)
    batches = make_trainer(config, []).predict(parser, DataLoader(samples, BATCH_SIZE, collate_fn=list))
    return {record.question_id: record.program for records in batches or () for record in records}
