"""Algorithm 1 of the paper, for a batch of questions at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from string import ascii_uppercase
from typing import Any

from models.pyramidcoder.api import Photo, VisionAPI, describe_api
from models.pyramidcoder.llm import LocalLLM, Request
from models.pyramidcoder.perception import Perceiver
from models.pyramidcoder.prompt import Prompt
from models.pyramidcoder.sandbox import ProgramError, Sandbox
from vqa_core.errors import InputError
from vqa_core.photos import open_photo
from vqa_core.question import Sample
from vqa_core.record import Candidate, Record, Status

MAX_ANSWER_LENGTH = 60


def to_answer(value: Any) -> str:
    """What a program's `answer` means as a short lower-case answer."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, str | int | float):
        raise ProgramError(f"the answer is {type(value).__name__}, not a word or a number")
    if isinstance(value, int) and abs(value) >= 10**MAX_ANSWER_LENGTH:
        raise ProgramError("the answer is too long")
    text = f"{value:g}" if isinstance(value, float) else str(value)
    answer = " ".join(text.lower().split()).rstrip(".")
    if not 0 < len(answer) <= MAX_ANSWER_LENGTH:
        raise ProgramError("the answer is too long" if answer else "the answer is empty")
    return answer


@dataclass(kw_only=True)
class PyramidCoder:
    """`queries` is the paper's N, the question itself included, and `programs` its M, the first of them greedy."""

    llm: LocalLLM
    answerer: Perceiver
    detector: Perceiver
    sandbox: Sandbox
    queries: int
    programs: int
    temperature: float
    max_code_tokens: int
    seed: int

    def __post_init__(self) -> None:
        if min(self.queries, self.programs) < 1 or self.queries * self.programs > len(ascii_uppercase):
            raise InputError(
                "method.coder.queries and method.coder.programs must be 1 or more, and 26 at most multiplied."
            )
        self.prompts = {
            name: Prompt(name, api=describe_api()) for name in ("rephrase", "code", "choose_answer", "choose_code")
        }

    def __call__(self, samples: Sequence[Sample]) -> list[Record]:
        queries = self.rephrase(samples)
        programs = self.write_programs(samples, queries)
        records = []
        for sample, written in zip(samples, programs, strict=True):
            photo = Photo(open_photo(sample.photos[0]), self.answerer, self.detector)
            records.append(self.aggregate(sample, photo, [self.execute(photo, *pair) for pair in written]))
        return records

    def rephrase(self, samples: Sequence[Sample]) -> list[list[str]]:
        prompt, count = self.prompts["rephrase"], self.queries - 1
        requests = [
            Request(prompt.request(sample.text), self.temperature, f"{self.seed} {sample.id} rephrase {i}")
            for sample in samples
            for i in range(count)
        ]
        replies = iter(self.llm.complete(prompt.shared, requests, stop=["\n"], max_tokens=48) if requests else ())
        return [[s.text, *(reply.strip() or s.text for reply in islice(replies, count))] for s in samples]

    def write_programs(self, samples: Sequence[Sample], queries: list[list[str]]) -> list[list[tuple[str, str]]]:
        """Each question's (query, code) pairs."""
        prompt = self.prompts["code"]
        requests = [
            Request(prompt.request(query), self.temperature if j else 0.0, f"{self.seed} {sample.id} code {i} {j}")
            for sample, phrasings in zip(samples, queries, strict=True)
            for i, query in enumerate(phrasings)
            for j in range(self.programs)
        ]
        stop = ["\n\n", "# Question"]
        codes = iter(self.llm.complete(prompt.shared, requests, stop=stop, max_tokens=self.max_code_tokens))
        return [[(q, next(codes).strip()) for q in phrasings for _ in range(self.programs)] for phrasings in queries]

    def execute(self, photo: Photo, query: str, code: str) -> Candidate:
        api = VisionAPI(photo)
        try:
            answer = to_answer(self.sandbox.run(code, {"img": photo.whole}, api.functions()))
        except ProgramError as error:
            return Candidate(query, code, None, str(error), tuple(api.trace))
        return Candidate(query, code, answer, None, tuple(api.trace))

    def aggregate(self, sample: Sample, photo: Photo, candidates: list[Candidate]) -> Record:
        """Chooses an answer, then a program that gave it. With no answer, the vision model is asked outright."""
        answers = [candidate.answer for candidate in candidates if candidate.answer]
        if not answers:
            api = VisionAPI(photo)
            direct = api.query(photo.whole, sample.text) or None
            return Record(sample.id, direct, Status.ALL_PROGRAMS_FAILED, None, tuple(api.trace), tuple(candidates))
        answer = self._choose("choose_answer", list(dict.fromkeys(answers)), sample.text, answers=", ".join(answers))
        giving = {c.code: index for index, c in reversed(list(enumerate(candidates))) if c.answer == answer}
        lettered = dict(zip(ascii_uppercase, sorted(giving.values()), strict=False))
        listing = "\n".join(f"Program {letter}:\n{candidates[index].code}" for letter, index in lettered.items())
        chosen = lettered[self._choose("choose_code", list(lettered), sample.text, programs=listing)]
        return Record(sample.id, answer, Status.OK, None, candidates[chosen].trace, tuple(candidates), chosen)

    def _choose(self, prompt_name: str, options: list[str], question: str, **fields: str) -> str:
        """The option that the LLM finds the likeliest reply, so it can never name one that was not offered."""
        if len(options) == 1:
            return options[0]
        prompt = self.prompts[prompt_name]
        request = prompt.request(question, **fields)
        scores = self.llm.log_likelihoods(prompt.shared, [(request, f" {option}\n\nQuestion") for option in options])
        return options[scores.index(max(scores))]
