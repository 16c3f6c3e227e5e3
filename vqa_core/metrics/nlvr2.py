"""NLVR2's official metrics."""

from collections.abc import Sequence
from typing import Any

from vqa_core.metrics.answers import AnswerMetrics, grouped
from vqa_core.metrics.means import per_cent
from vqa_core.record import Record


class NLVR2Metrics(AnswerMetrics):
    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        scored = [pair for pair in self.answered(records) if pair[0].answer is not None]
        sentences = grouped(scored, lambda question: question.group).values()
        return self.overall(scored, len(records)) | {
            "consistency": per_cent(self.accuracy(group) == 100 for group in sentences)
        }
