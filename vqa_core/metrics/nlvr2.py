"""NLVR2's official metrics."""

from collections.abc import Sequence

from vqa_core.metrics.answers import AnswerMetrics, grouped
from vqa_core.metrics.means import NamedScores, per_cent
from vqa_core.record import Record


class NLVR2Metrics(AnswerMetrics):
    """Adds `consistency`: the share of sentences that are judged rightly for every pair of photos."""

    def score(self, records: Sequence[Record]) -> NamedScores:
        scored = self.labelled(records)
        sentences = grouped(scored, lambda question: question.group).values()
        return self.overall(scored, len(records)) | {
            "consistency": per_cent(self.accuracy(group) == 100 for group in sentences)
        }
