"""VQAv2's official accuracy, and the exact match that the PyramidCoder paper reports."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from vqa_core.metrics.answers import AnswerMetrics, grouped
from vqa_core.metrics.means import mean_and_error
from vqa_core.question import Question
from vqa_core.record import Record

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_DIGITS = "zero one two three four five six seven eight nine ten"
_NUMBERS = {"none": "0"} | {word: str(value) for value, word in enumerate(_DIGITS.split())}
# The official scorer mends these when one apostrophe is missing. It leaves alone those that are words without it.
_CONTRACTED = """ain't aren't can't could've couldn't couldn't've didn't doesn't don't hadn't hadn't've hasn't haven't
he'd he'd've he's how'd how'll how's isn't it'd it'd've it'll ma'am mightn't mightn't've might've mustn't must've
needn't not've o'clock oughtn't 'ow's'at shan't she'd've should've shouldn't shouldn't've somebody'd've somebody'll
somebody's someone'd someone'd've someone'll someone's something'd something'd've something'll that's there'd
there'd've there're there's they'd they'd've they'll they're they've 'twas wasn't we'd've we've weren't what'll what're
what's what've when's where'd where's where've who'd who'd've who'll who's who've why'll why're why's won't would've
wouldn't wouldn't've y'all y'all'll y'all'd've you'd you'd've you'll you're you've"""
_CONTRACTIONS = {
    word[:place] + word[place + 1 :]: word
    for word in _CONTRACTED.split()
    for place, letter in enumerate(word)
    if letter == "'"
}


def _trimmed(answer: str) -> str:
    return answer.replace("\n", " ").replace("\t", " ").strip()


@lru_cache(maxsize=1 << 16)
def normalised(answer: str) -> str:
    text, has_thousands = answer, bool(re.search(r"\d,\d", answer))
    for mark in _PUNCTUATION:
        text = text.replace(mark, "" if has_thousands or f"{mark} " in answer or f" {mark}" in answer else " ")
    words = (_NUMBERS.get(word, word) for word in re.sub(r"\.(?!\d)", "", text).lower().split())
    return " ".join(_CONTRACTIONS.get(word, word) for word in words if word not in ("a", "an", "the"))


class VQAv2Metrics(AnswerMetrics):
    @staticmethod
    def credit(question: Question, answer: str) -> float:
        """Leaves out each annotator in turn. Answers are normalised only when the annotators disagree."""
        answer, given = _trimmed(answer), [_trimmed(each) for each in question.answers]
        if len(set(given)) > 1:
            answer, given = normalised(answer), [normalised(each) for each in given]
        matches = given.count(answer)
        return sum(min(1, (matches - (each == answer)) / 3) for each in given) / len(given)

    def score(self, records: Sequence[Record]) -> dict[str, Any]:
        scored = [pair for pair in self.answered(records) if pair[0].answers]
        exact = [_trimmed(answer).lower() == (question.answer or "").lower() for question, answer in scored]
        by_type = grouped(scored, lambda question: question.structural_type)
        return self.overall(scored, len(records)) | {
            **mean_and_error("exact_match", exact, [question.image_id for question, _ in scored]),
            "by_answer_type": {name: self.accuracy(group) for name, group in by_type.items()} or None,
        }
