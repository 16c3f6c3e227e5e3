"""Choosing among the candidates' answers."""

from collections import Counter, defaultdict
from math import log

from msgspec.structs import replace

from models.batching import Batched, together
from models.llm.base import LLM, Request
from models.llm.prompt import without
from models.pyramidcoder.prompts import template
from vqa_core.language.wording import allowed_answers, as_allowed, fits_question
from vqa_core.record import Candidate, Usage

VOTE_WEIGHT = 2.0
LEAST_SUPPORT = 0.5
"""The LLM chooses among the answers with at least this share of the leader's votes."""


def without_wrong_kind(question: str, candidate: Candidate) -> Candidate:
    """A program fails if it answers a yes/no question with "left", a choice with neither, or "what" with "no"."""
    if candidate.answer is None or fits_question(candidate.answer, question):
        return candidate
    return replace(candidate, answer=None, error=f"the answer is '{candidate.answer}', which is not what was asked for")


def llm_choice(llm: LLM, question: str, votes: Counter[str], usage: Usage) -> Batched[str]:
    """The paper's aggregator: the answer that suits the question, and that many programs gave.

    A model with likelihoods is not shown the votes, which a small one cannot count. An answer scores by how much
    likelier the question makes it, so that a rare word is not at a loss, and by its votes.
    """
    options = tuple(answer for answer, count in votes.most_common() if count >= LEAST_SUPPORT * max(votes.values()))
    examples = without(question, template("choose_answer").examples)
    if len(options) == 1 or not llm.has_likelihoods:
        listing = ", ".join(f"{answer} ({votes[answer]})" for answer in options)
        prompt = template("choose_answer").fill(examples, question=question, options=listing)
        return (yield from llm.ask(Request(prompt, options=options), usage))
    prompts = (template("weigh_answer").fill(examples, question=text) for text in (question, "..."))
    asked, blank = yield from together(llm.send(Request(prompt, options=options), usage) for prompt in prompts)
    scores = zip(options, asked.likelihoods, blank.likelihoods, strict=True)
    return max(scores, key=lambda s: s[1] - s[2] + VOTE_WEIGHT * log(votes[s[0]]))[0]


def most_trusted(question: str, candidates: list[Candidate]) -> int:
    """Beyond the paper: among answers of the kind asked for, each program votes with its vision models' confidence."""
    allowed = allowed_answers(question)
    usable = [index for index, candidate in enumerate(candidates) if candidate.answer]
    usable = [index for index in usable if as_allowed(candidates[index].answer or "", allowed)] or usable
    weights: dict[str | None, float] = defaultdict(float)
    for index in usable:
        weights[candidates[index].answer] += candidates[index].confidence
    return max(usable, key=lambda index: (weights[candidates[index].answer], candidates[index].confidence))
