"""The vote among a question's generated programs, and why its answer won."""

from collections import Counter, defaultdict

from compvqa.config.trees import Tree
from vqa_core.language.wording import allowed_answers, as_allowed
from vqa_core.record import Record, Status


def aggregator_of(config: Tree) -> str | None:
    """Returns how a run chose among its programs' answers, or None if its method generates none."""
    return config.get("method", {}).get("coder", {}).get("aggregator")


def tally(record: Record) -> list[tuple[str, bool]]:
    """Returns a text for each answer's votes and one for the failed programs, each with whether it is the latter."""
    votes = _votes(record)
    texts = []
    for answer, count in votes.most_common():
        noun = "vote" if count == 1 else "votes"
        texts.append((f"{answer}: {count} {noun}", False))
    failed = len(record.candidates) - votes.total()
    if failed:
        texts.append((f"{failed} failed", True))
    return texts


def _votes(record: Record) -> Counter[str]:
    return Counter(candidate.answer for candidate in record.candidates if candidate.answer)


def reason_for_winner(record: Record, aggregator: str | None) -> str:
    """Returns a sentence that says why the answer won the vote. `aggregator` is the run's option, if it is known."""
    if record.status == Status.ALL_PROGRAMS_FAILED:
        return "No program gave an answer, so the question was asked outright."
    if record.chosen is None:
        return "No program's answer could be used."
    votes = _votes(record)
    answer = record.candidates[record.chosen].answer or ""
    if len(votes) == 1:
        return "No program gave another answer."
    rival = next(other for other, _ in votes.most_common() if other != answer)
    if votes[answer] > votes[rival]:
        return f"'{answer}' has the most votes."
    if aggregator == "llm":
        return f"The LLM chose '{answer}' over '{rival}', as the better fit to the question."
    if aggregator not in ("confidence", None):
        return f"'{answer}' ties with '{rival}', and came first."
    allowed = allowed_answers(record.question or "")
    if as_allowed(answer, allowed) and not as_allowed(rival, allowed):
        return f"'{rival}' is not an answer that the question allows, so its votes do not count."
    weights: dict[str | None, float] = defaultdict(float)
    for candidate in record.candidates:
        weights[candidate.answer] += candidate.confidence
    sums = f"{weights[answer]:.2f} for '{answer}', {weights[rival]:.2f} for '{rival}'"
    if aggregator == "confidence":
        return f"Each vote counts by the vision models' confidence: {sums}."
    return f"The aggregator preferred '{answer}' to '{rival}'. By the vision models' confidence, the votes are {sums}."
