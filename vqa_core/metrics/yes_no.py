"""The scores of a data set in which every answer is yes or no, as POPE defines them. Yes is the positive class."""

from collections.abc import Sequence

from vqa_core.metrics.means import NamedScores, mean_and_error
from vqa_core.question import Question


def yes_no_scores(verdicts: Sequence[tuple[Question, str | None]]) -> NamedScores:
    """Returns precision, recall, F1 and the share of yes, with their errors. A share of nothing is 0."""
    said_yes = [(question, question.answer == "yes") for question, verdict in verdicts if verdict == "yes"]
    is_yes = [(question, verdict == "yes") for question, verdict in verdicts if question.answer == "yes"]
    shares = {
        "precision": said_yes,
        "recall": is_yes,
        "f1": said_yes + is_yes,  # 2 TP / ((TP + FP) + (TP + FN))
        "yes_ratio": [(question, verdict == "yes") for question, verdict in verdicts],
    }
    scores: NamedScores = {}
    for name, cases in shares.items():
        scores |= mean_and_error(name, [holds for _, holds in cases], [question.image_id for question, _ in cases])
        scores[name] = scores[name] or 0.0
    return scores
