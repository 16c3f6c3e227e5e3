"""VQAv2's official accuracy, and the exact match that the PyramidCoder paper reports."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from vqa_core.language.word_file import WordFile
from vqa_core.metrics.answers import AnswerMetrics, grouped
from vqa_core.metrics.means import NamedScores, mean_and_error
from vqa_core.question import Question
from vqa_core.record import Record

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_WORDS = WordFile(Path(__file__).with_name("vqav2.toml"))
_NUMBERS = _WORDS.tables["number"]
_CONTRACTIONS = {
    word[:place] + word[place + 1 :]: word
    for word in sorted(_WORDS.lists["contraction"])
    for place, letter in enumerate(word)
    if letter == "'"
}
"""Each contraction, by its spellings with one apostrophe missing."""


def _trimmed(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=1 << 16)
def normalised(answer: str) -> str:
    """Returns an answer as the official scorer rewrites it: without punctuation or articles, and with digits."""
    has_thousands = bool(re.search(r"\d,\d", answer))
    text = answer
    for mark in _PUNCTUATION:
        is_dropped = has_thousands or f"{mark} " in answer or f" {mark}" in answer
        text = text.replace(mark, "" if is_dropped else " ")
    text = re.sub(r"\.(?!\d)", "", text).lower()
    words = [_NUMBERS.get(word, word) for word in text.split()]
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in _WORDS.lists["article"])


class VQAv2Metrics(AnswerMetrics):
    """Scores by VQA's accuracy, overall and for each type of answer, and by exact match with the commonest."""

    @staticmethod
    def credit(question: Question, answer: str) -> float:
        """Returns min(1, matching annotators / 3), averaged over leaving out each annotator in turn.

        Answers are normalised only when the annotators disagree.
        """
        answer = _trimmed(answer)
        given = [_trimmed(each) for each in question.answers]
        if len(set(given)) > 1:
            answer = normalised(answer)
            given = [normalised(each) for each in given]
        matches = given.count(answer)
        among_the_others = [matches - 1 if each == answer else matches for each in given]
        return sum(min(1, count / 3) for count in among_the_others) / len(given)

    def score(self, records: Sequence[Record]) -> NamedScores:
        scored = [each for each in self.answered(records) if each.question.answers]
        exact = [_trimmed(answer).lower() == (question.answer or "").lower() for question, answer in scored]
        by_type = grouped(scored, lambda question: question.structural_type)
        return self.overall(scored, len(records)) | {
            **mean_and_error("exact_match", exact, [question.image_id for question, _ in scored]),
            "by_answer_type": {name: self.accuracy(group) for name, group in by_type.items()} or None,
        }
