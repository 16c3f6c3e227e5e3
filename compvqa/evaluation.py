"""`eval.py`: answers a split's questions with one method, and scores the answers."""

from pathlib import Path

from omegaconf import DictConfig
from pytorch_lightning import seed_everything

from compvqa.config import build
from compvqa.runs import find_checkpoint
from compvqa.scoring import Scorer, answer_and_score
from compvqa.setting import make_executor, open_run
from compvqa.upstream import parse_programs
from vqa_core.question import Needs


def evaluate_method(config: DictConfig) -> Path:
    """Returns the run folder."""
    seed_everything(config.seed, workers=True, verbose=False)
    data = build(config.data)
    executor = make_executor(config)
    checkpoint = find_checkpoint(config, "checkpoint", config.stage, data.root) if "checkpoint" in config else None
    method = build(config.method, data=data, executor=executor, checkpoint=checkpoint)
    parsed = parse_programs(config, data, executor, [data.split]) if Needs.PROGRAM in method.needs else None
    data.serve(method.needs, method.collate, programs=parsed, scenes=config.get("scenes"))
    scorer = Scorer(data, method, parsed_upstream=parsed is not None)
    with open_run(config, "eval", method, data) as (run, loggers):
        answer_and_score(config, run, method, data, scorer, loggers)
    return run.folder
