"""Answering with the symbolic executor alone."""

from lightning_modules.stage import Stage
from vqa_core.executor import Executor
from vqa_core.question import Needs, Sample
from vqa_core.record import Record


class Symbolic(Stage):
    needs = Needs.PROGRAM | Needs.SCENE

    def __init__(self, executor: Executor | None = None) -> None:
        super().__init__()
        self.executor = executor or Executor()

    def predict_step(self, batch: list[Sample]) -> list[Record]:
        records = []
        for sample in batch:
            assert sample.scene is not None
            run = self.executor.run(sample.program, sample.scene)
            records.append(Record(sample.id, run.answer, run.status, sample.program, run.trace))
        return records
