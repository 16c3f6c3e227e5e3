"""BLA's scores.

A set has two true and two false captions of one photo. The four are ranked by the probability of yes, and the top two
count as true. `sentence_accuracy` is the share of captions that are then right, and `set_accuracy` the share of sets
with all four right. Chance is 50 and 16.7. Each task has both again, as in `coordination_set_accuracy`.

The probability of yes is a Record's confidence if its answer is yes, and one minus that if it is no. Without a
confidence it is 1 or 0. Captions that tie earn the mean over all ways to break the tie. A caption that got neither
yes nor no is ranked at the wrong end, so it is always wrong. `accuracy` scores each yes or no alone, without ranking.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from math import inf
from statistics import fmean
from typing import NamedTuple

from vqa_core.metrics.answers import AnswerMetrics
from vqa_core.metrics.means import NamedScores, mean_and_error
from vqa_core.question import Question
from vqa_core.record import Record

SET_SIZE = 4


class _Caption(NamedTuple):
    question: Question
    rank_score: float


class _SetCredit(NamedTuple):
    """What one set earns: the share of its captions that are right, and the chance that all four are."""

    task: str
    image_id: str
    sentences: float
    whole: float


class BLAMetrics(AnswerMetrics):
    """Adds BLA's scores to the accuracy. A question's `group` is its set."""

    def score(self, records: Sequence[Record]) -> NamedScores:
        sets = defaultdict(list)
        for record in records:
            question = self.questions[record.question_id]
            sets[question.group].append(_Caption(question, _rank_score(question, record)))
        # A validation on a few batches may end inside a set.
        credits = [_credit(captions) for captions in sets.values() if len(captions) == SET_SIZE]

        scores = super().score(records) | _means(credits)
        for task in sorted({credit.task for credit in credits}):
            scores |= _means([credit for credit in credits if credit.task == task], prefix=f"{task}_")
        by_category = self.break_down(self.answered(records), lambda question: question.category)
        return scores | {"by_category": by_category}


def _rank_score(question: Question, record: Record) -> float:
    """Returns the probability of yes, or for a failure the worst place that the caption can have."""
    if record.answer not in ("yes", "no"):
        return -inf if question.answer == "yes" else inf
    confidence = 1.0 if record.confidence is None else record.confidence
    return confidence if record.answer == "yes" else 1 - confidence


def _credit(captions: Sequence[_Caption]) -> _SetCredit:
    """Returns a set's expected credit, over all pairs of captions that can be its top two."""
    best_two = sorted(caption.rank_score for caption in captions)[-2:]
    true_shares = [
        fmean(caption.question.answer == "yes" for caption in pair)
        for pair in combinations(captions, 2)
        if sorted(caption.rank_score for caption in pair) == best_two
    ]
    question = captions[0].question
    # For each false caption among the top two a true one is below them, so the top's share is that of all four.
    sentences = fmean(true_shares)
    whole = fmean(share == 1 for share in true_shares)
    return _SetCredit(question.category or "", question.image_id, sentences, whole)


def _means(credits: Sequence[_SetCredit], prefix: str = "") -> NamedScores:
    """Returns both of BLA's scores over some sets, with their errors."""
    photos = [credit.image_id for credit in credits]
    sentences = mean_and_error(f"{prefix}sentence_accuracy", [credit.sentences for credit in credits], photos)
    sets = mean_and_error(f"{prefix}set_accuracy", [credit.whole for credit in credits], photos)
    return sentences | sets
