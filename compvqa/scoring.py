"""From a method's Records to the files of a run folder."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from omegaconf import DictConfig
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger
from torchmetrics import Metric

from compvqa.report import write_report
from compvqa.runs import RECORDS, Run
from compvqa.tracking import make_trainer
from datamodules.gqa import GQADataModule
from datamodules.gqa_files import write_predictions
from lightning_modules.program_parser import ProgramParser
from lightning_modules.stage import Stage
from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.metrics.programs import ProgramMetrics
from vqa_core.question import Needs
from vqa_core.record import Record


class Scorer:
    """The metrics that apply to a run: of its answers, of the programs that it parsed, or both."""

    def __init__(self, data: GQADataModule, stage: Stage, *, parsed_upstream: bool) -> None:
        questions, is_parser = data.questions(data.split), isinstance(stage, ProgramParser)
        self.scores_answers = not is_parser
        self.metrics: list[Metric] = [] if is_parser else [GQAMetrics(questions, data.choices())]
        if is_parser or (parsed_upstream and Needs.PROGRAM in stage.needs):
            self.metrics.append(ProgramMetrics(questions))

    def __call__(self, records: Sequence[Record]) -> dict[str, Any]:
        scores: dict[str, Any] = {"accuracy": None, "questions": len(records)}
        for metric in self.metrics:
            metric.reset()
            metric.update(records)
            scores |= metric.compute()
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
            module.log(f"val/{name}", float(value), prog_bar=name in ("accuracy", "function_accuracy"))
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


def answer_and_score(
    config: DictConfig, run: Run, method: Stage, data: GQADataModule, scorer: Scorer, loggers: list[Logger]
) -> None:
    """Runs a method on the evaluated split, and completes the run folder."""
    writer = RecordWriter(run)
    make_trainer(config, [writer]).predict(method, datamodule=data, return_predictions=False)
    records = writer.records
    scores = scorer(records)
    run.write_json("metrics.json", scores)
    if scorer.scores_answers:
        write_predictions(run.folder / "predictions.json", {r.question_id: r.answer or "" for r in records})
    run.update(data_fingerprints=data.fingerprints, partial=len(records) < len(data.all_questions(data.split)))
    report = write_report(run, scores, records, data)
    run.finish()
    for logger in loggers:
        logger.log_metrics(headline(scores))
    for name, value in headline(scores).items():
        print(f"{name:>22}  {round(value, 2)}")
    print(f"{'status':>22}  " + ", ".join(f"{name} {count}" for name, count in scores["by_status"].items()))
    print(f"Report: {report}")
