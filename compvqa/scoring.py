"""From a method's Records to the files of a run folder."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from omegaconf import DictConfig
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger

from compvqa import processes
from compvqa.records import Records
from compvqa.report import shown_scores, write_report
from compvqa.runs import Run
from compvqa.wandb_extras import TraceLogger
from datamodules.base import QuestionData
from lightning_modules.program_parser import ProgramParser
from lightning_modules.stage import Stage
from vqa_core.metrics.code import score_code
from vqa_core.metrics.gqa import GQAMetrics
from vqa_core.metrics.means import ERROR, mean_and_error
from vqa_core.metrics.programs import ProgramMetrics
from vqa_core.question import Needs
from vqa_core.record import Record

_WATCHED = ("accuracy", "function_accuracy", "predcls_recall@100", "sgdet_recall@50")


class Scorer:
    """The metrics that apply to a run: of its answers, of the programs that it parsed, or both."""

    def __init__(self, config: DictConfig, data: QuestionData, stage: Stage) -> None:
        self.data, self.is_parser = data, isinstance(stage, ProgramParser)
        has_parsed = self.is_parser or (Needs.PROGRAM in stage.needs and config.programs != "gold")
        self.programs = ProgramMetrics(data.evaluated) if has_parsed else None

    def __call__(self, records: Sequence[Record]) -> dict[str, Any]:
        scores: dict[str, Any] = {"accuracy": None, "questions": len(records)}
        if not self.is_parser:
            scores |= self.data.metrics.score(records)
        if self.programs is not None:
            scores |= self.programs.score(records)
        if any(record.usage for record in records):
            scores |= score_code(records)
        if isinstance(self.data.metrics, GQAMetrics) and not self.is_parser:
            images = [record.image_id for record in records if record.grounding is not None]
            scores |= mean_and_error("grounding", [r.grounding for r in records if r.grounding is not None], images)
        errors = {name.removesuffix(ERROR): scores.pop(name) for name in list(scores) if name.endswith(ERROR)}
        return scores | {
            "standard_errors": {name: error for name, error in errors.items() if error is not None},
            "by_status": {status.value: count for status, count in Counter(r.status for r in records).items()},
        }

    def slim(self, record: Record) -> Record:
        """What is scored of a Record. The traces of a large split would not fit in memory."""
        candidates = record.candidates and tuple(replace(candidate, trace=()) for candidate in record.candidates)
        program = None if self.programs is None else record.program
        return replace(record, trace=(), program=program, candidates=candidates)


def headline(scores: dict[str, Any]) -> dict[str, float]:
    """The scores that are single numbers."""
    return {name: value for name, value in scores.items() if isinstance(value, int | float)}


class ValidationScores(Callback):
    def __init__(self, scorer: Scorer) -> None:
        self.scorer = scorer
        self.records: list[Record] = []

    def on_validation_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, *_: Any) -> None:
        self.records += map(self.scorer.slim, outputs["records"])

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        """DDP pads its shards with repeats, which must not count."""
        records = {record.question_id: record for shard in processes.from_each(self.records) for record in shard}
        for name, value in headline(self.scorer(list(records.values()))).items():
            module.log(f"val/{name}", float(value), prog_bar=name in _WATCHED)
        self.records = []


def score_run(config: DictConfig, run: Run, method: Stage, data: QuestionData, loggers: list[Logger]) -> None:
    """Fills the run folder, once every question has its Record."""
    if processes.rank() > 0:
        return
    scorer, ids = Scorer(config, data, method), list(data.evaluated)
    with Records(run.folder) as records:
        records.put_in_order(ids)
        slim = [scorer.slim(records[key]) for key in ids]
        scores = scorer(slim) | method.extra_scores
        run.write_json("metrics.json", scores)
        if not scorer.is_parser:
            data.write_predictions(run.folder, slim)
        run.update(partial=len(ids) < len(data.all_questions(data.split)))
        report = write_report(run, scores, slim, records, data)
        for logger in loggers:
            logger.log_metrics(headline(scores))
            if isinstance(logger, TraceLogger):
                logger.log_traces(records, data.photos(data.split) if logger.photos else {})
    for score in shown_scores(scores):
        if score.is_headline or "token" in score.name or score.name == "predcls recall@100":
            print(f"{score.name:>26}  {score.value}" + f" ± {score.error}" * bool(score.error))
    print(f"{'status':>26}  " + ", ".join(f"{name} {count}" for name, count in scores["by_status"].items()))
    print(f"Report: {report}")
