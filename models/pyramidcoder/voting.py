"""Beyond the paper: choosing among the candidates by the vision models' confidence."""

from collections import defaultdict

from models.pyramidcoder.wording import allowed_answers, as_allowed
from vqa_core.record import Candidate


def weigh_answers(question: str, candidates: list[Candidate]) -> int:
    allowed = allowed_answers(question)
    usable = [index for index, candidate in enumerate(candidates) if candidate.answer]
    usable = [index for index in usable if as_allowed(candidates[index].answer or "", allowed)] or usable
    weights: dict[str | None, float] = defaultdict(float)
    for index in usable:
        weights[candidates[index].answer] += candidates[index].confidence
    return max(usable, key=lambda index: (weights[candidates[index].answer], candidates[index].confidence))
