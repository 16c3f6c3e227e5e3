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
SHARE_TO_WIN = {"llm": LEAST_SUPPORT, "majority": 1.0}
"""For each aggregator that counts votes, the share of the leader's that another answer needs to stand a chance."""


def count_votes(candidates: list[Candidate]) -> Counter[str]:
    """Counts each answer. Failed programs do not vote."""
    return Counter(candidate.answer for candidate in candidates if candidate.answer)


def votes_to_settle(votes: Counter[str], outstanding: int, share_to_win: float) -> int:
    """Returns how many of the outstanding votes must go to the leader before no other answer can win.

    That is 0 if the vote is settled already, and all of them if they cannot settle it.
    """
    leader, runner_up, *_ = [*sorted(votes.values(), reverse=True), 0, 0]
    for count in range(outstanding):
        if runner_up + outstanding - count < share_to_win * (leader + count):
            return count
    return outstanding


def with_form_checked(question: str, candidate: Candidate) -> Candidate:
    """Fails a program that answers a yes/no question with "left", a choice with neither, or "what" with "no"."""
    if candidate.answer is None or fits_question(candidate.answer, question):
        return candidate
    return replace(candidate, answer=None, error=f"the answer is '{candidate.answer}', which is not what was asked for")


def llm_choice(llm: LLM, question: str, votes: Counter[str], usage: Usage) -> Batched[str]:
    """Returns the answer that suits the question and that many programs gave. This is the paper's aggregator.

    A model with likelihoods is not shown the votes, which a small one cannot count. An answer scores by how much
    likelier the question makes it, so that a rare word is not at a loss, and by its votes.
    """
    least_votes = LEAST_SUPPORT * max(votes.values())
    options = tuple(answer for answer, count in votes.most_common() if count >= least_votes)
    examples = without(question, template("choose_answer").examples)
    if len(options) == 1 or not llm.has_likelihoods:
        listing = ", ".join(f"{answer} ({votes[answer]})" for answer in options)
        prompt = template("choose_answer").fill(examples, question=question, options=listing)
        return (yield from llm.ask(Request(prompt, options=options), usage))

    prompts = [template("weigh_answer").fill(examples, question=text) for text in (question, "...")]
    asked, blank = yield from together(llm.send(Request(prompt, options=options), usage) for prompt in prompts)
    scores = {
        answer: with_question - without_question + VOTE_WEIGHT * log(votes[answer])
        for answer, with_question, without_question in zip(options, asked.likelihoods, blank.likelihoods, strict=True)
    }
    return max(options, key=lambda answer: scores[answer])


def most_trusted(question: str, candidates: list[Candidate]) -> int:
    """Returns the index of the winner when each program votes with its vision models' confidence.

    Answers of another kind than the question asks for count only if there are no others.
    """
    allowed = allowed_answers(question)
    answers = {index: candidate.answer for index, candidate in enumerate(candidates) if candidate.answer}
    fitting = {index: answer for index, answer in answers.items() if as_allowed(answer, allowed)}
    voting = fitting or answers
    weights: dict[str, float] = defaultdict(float)
    for index, answer in voting.items():
        weights[answer] += candidates[index].confidence
    return max(voting, key=lambda index: (weights[voting[index]], candidates[index].confidence))
