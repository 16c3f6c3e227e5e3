"""From a method's Records to the files of a run folder."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from omegaconf import DictConfig
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger

from compvqa.report import write_report
from compvqa.runs import RECORDS, Run
from compvqa.tracking import make_trainer
from datamodules.base import QuestionData
from lightning_modules.program_parser import ProgramParser
from lightning_modules.stage import Stage
from vqa_core.metrics.code import score_code
from vqa_core.metrics.programs import ProgramMetrics
from vqa_core.question import Needs
from vqa_core.record import Record

_WATCHED = ("accuracy", "function_accuracy", "predcls_recall@100", "sgdet_recall@50")


class Scorer:
    """The metrics that apply to a run: of its answers, of the programs that it parsed, or both."""

    def __init__(self, config: DictConfig, data: QuestionData, stage: Stage) -> None:
        self.data, self.is_parser = data, isinstance(stage, ProgramParser)
        has_parsed = self.is_parser or (Needs.PROGRAM in stage.needs and config.programs != "gold")
        self.programs = ProgramMetrics(data.questions(data.split), sync_on_compute=False) if has_parsed else None

    def __call__(self, records: Sequence[Record]) -> dict[str, Any]:
        scores: dict[str, Any] = {"accuracy": None, "questions": len(records)}
        if not self.is_parser:
            scores |= self.data.score(records)
        if self.programs is not None:
            self.programs.reset()
            self.programs.update(records)
            scores |= self.programs.compute()
        if any(record.usage for record in records):
            scores |= score_code(records)
        return scores | {"by_status": dict(Counter(record.status.value for record in records))}


def headline(scores: dict[str, Any]) -> dict[str, float]:
    """The scores that are single numbers."""
    return {name: value for name, value in scores.items() if isinstance(value, int | float)}


class ValidationScores(Callback):
    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.records: list[Record] = []

    def on_validation_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        self.records += outputs["records"]

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        for name, value in headline(self.scorer(self.records)).items():
            module.log(f"val/{name}", float(value), prog_bar=name in _WATCHED)
        self.records = []


class RecordWriter(Callback):
    """Appends each batch's Records to the run folder as soon as they exist."""

    def __init__(self, run: Run) -> None:
        self.path = run.folder / RECORDS
        self.path.write_bytes(b"")
        self.records: list[Record] = []

    def on_predict_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        self.records += outputs
        with self.path.open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(outputs))


def answer_and_score(config: DictConfig, run: Run, method: Stage, data: QuestionData, loggers: list[Logger]) -> None:
    """Runs a method on the evaluated split, and completes the run folder."""
    writer, scorer = RecordWriter(run), Scorer(config, data, method)
    make_trainer(config, [writer]).predict(method, datamodule=data, return_predictions=False)
    records = writer.records
    scores = scorer(records)
    run.write_json("metrics.json", scores)
    if not scorer.is_parser:
        data.write_predictions(run.folder, records)
    run.update(data_fingerprints=data.fingerprints, partial=len(records) < len(data.all_questions(data.split)))
    report = write_report(run, scores, records, data)
    for logger in loggers:
        logger.log_metrics(headline(scores))
    for name, value in headline(scores).items():
        print(f"{name:>32}  {round(value, 2)}")
    print(f"{'status':>32}  " + ", ".join(f"{name} {count}" for name, count in scores["by_status"].items()))
    print(f"Report: {report}")
