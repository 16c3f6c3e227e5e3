"""Algorithm 1 of the paper. Its ablations and baselines are other settings of the same steps."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any

from msgspec.structs import replace

from models.batching import Batched, together
from models.llm.base import LLM, Reply, Request
from models.llm.prompt import Example, Prompt, first_line, without
from models.pyramidcoder.api import CropHandle, Tool, VisionAPI, describe_api
from models.pyramidcoder.examples import Examples
from models.pyramidcoder.prompts import template
from models.pyramidcoder.rephrasings import is_faithful
from models.pyramidcoder.replies import extract_program
from models.pyramidcoder.sandbox import Sandbox
from models.pyramidcoder.voting import llm_choice, most_trusted, without_wrong_kind
from models.vision.base import Answerer, Finder
from models.vision.images import QuestionImage
from vqa_core.errors import InputError, ProgramError, require_choice
from vqa_core.language.short_answers import to_answer
from vqa_core.question import Sample
from vqa_core.record import Candidate, Record, Status, TraceStep, Usage

AGGREGATORS = ("llm", "majority", "unrun", "confidence")


@dataclass
class Case:
    """A question in progress. `unused` says what became of each rephrasing that gave way to the question itself."""

    sample: Sample
    image: QuestionImage
    examples: list[Example] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    unused: list[TraceStep] = field(default_factory=list)


@dataclass(kw_only=True)
class PyramidCoder:
    """`queries` is the paper's N, the question itself included, and `programs` its M, the first of them greedy.

    With `plans`, the LLM first says in words how to go about it, and picks the best of that many plans.
    `ask_directly` adds the bare question to the candidates. With `check_rephrasings`, one that asks something else
    gives way to the question itself.
    """

    llm: LLM
    examples: Examples
    answerer: Answerer
    finder: Finder
    sandbox: Sandbox
    queries: int
    programs: int
    plans: int
    aggregator: str
    ask_directly: bool
    check_rephrasings: bool
    temperature: float
    max_code_tokens: int
    seed: int
    tools: tuple[Tool, ...] = ()

    def __post_init__(self) -> None:
        require_choice("method.coder.aggregator", self.aggregator, AGGREGATORS)
        counts = (self.queries - 1, self.programs - 1, self.plans, self.queries * self.programs)
        if not all(0 <= count < len(ascii_uppercase) for count in counts) or self.temperature < 0:
            raise InputError(
                "Under method.coder, queries and programs must be 1 or more, nothing may be negative, "
                "and neither plans nor queries times programs may pass 25."
            )
        if self.plans and not all("plan" in example for example in self.examples.pools[1]):
            raise InputError("This method writes plans, so each example in method.coder.examples.file needs a `plan`.")

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        case, direct = Case(sample, image), f"answer = query(img, {json.dumps(sample.text, ensure_ascii=False)})"
        case.examples = yield from self.examples.choose(sample.text, len(image.places))
        queries = yield from self.rephrase(case)
        programs = yield from together(self.write(case, query, i) for i, query in enumerate(queries))
        written = [Candidate(sample.text, direct, None, None, ())] if self.ask_directly else []
        written += [candidate for group in programs for candidate in group]
        candidates = yield from self.execute_all(case, written)
        if self.aggregator == "llm" and len(candidates) > 1:
            candidates = [without_wrong_kind(sample.text, candidate) for candidate in candidates]
        if (chosen := (yield from self.aggregate(case, candidates))) is None:
            final, status = (yield from self.execute(case, sample.text, direct)), Status.ALL_PROGRAMS_FAILED
        else:
            final, status = candidates[chosen], Status.OK
        record = Record(sample.id, final.answer, status, None, final.trace, tuple(candidates), chosen, case.usage)
        return replace(record, set_aside=tuple(case.unused))

    def _draw(
        self, case: Case, prompt: Prompt, name: str, count: int, greedy: int, **limits: Any
    ) -> Batched[list[Reply]]:
        """`count` replies, of which the first `greedy` are not sampled."""
        requests = (
            Request(
                prompt, temperature=self.temperature * (i >= greedy), seed=f"{self.seed} {case.sample.id} {name} {i}"
            )
            for i in range(count)
        )
        return together(self.llm.send(request._replace(**limits), case.usage) for request in requests)

    def _prompt(self, name: str, case: Case, **fields: str) -> Prompt:
        form = template(name)
        return form.fill(without(case.sample.text, form.examples), question=case.sample.text, **fields)

    def _pick(self, case: Case, kind: str, texts: Sequence[str]) -> Batched[int]:
        """The index of the plan or program that the LLM thinks best."""
        lettered = dict(zip(ascii_uppercase, dict.fromkeys(texts), strict=False))
        listing = "\n".join(f"{kind.title()} {letter}:\n{text}" for letter, text in lettered.items())
        request = Request(self._prompt(f"choose_{kind}", case, options=listing), options=tuple(lettered))
        return texts.index(lettered[(yield from self.llm.ask(request, case.usage))])

    def rephrase(self, case: Case) -> Batched[list[str]]:
        replies = yield from self._draw(
            case, self._prompt("rephrase", case), "rephrase", self.queries - 1, 0, max_tokens=64
        )
        question = case.sample.text
        queries = [question]
        for reply in replies:
            line = "" if reply.fault else first_line(reply.text)
            objection = reply.fault or self._objection(line, question)
            if objection:
                case.unused.append(TraceStep(f'rephrase as "{line}"' if line else "rephrase", objection))
            queries.append(question if objection else line)
        return queries

    def _objection(self, rephrasing: str, question: str) -> str:
        """Returns why a rephrasing is of no use, or nothing."""
        if not rephrasing:
            return "the LLM wrote nothing"
        if rephrasing == question:
            return "it repeats the question"
        if self.check_rephrasings and not is_faithful(rephrasing, question):
            return "refused, since it may ask something else"
        return ""

    def write(self, case: Case, query: str, number: int) -> Batched[list[Candidate]]:
        """Programs that have yet to run. One whose reply had a fault has failed already."""
        fields = {"api": describe_api(len(case.image.places), self.tools), "question": query}
        if self.plans:
            prompt = template("plan").fill(case.examples, **fields)
            replies = yield from self._draw(case, prompt, f"plan {number}", self.plans, 1, max_tokens=64)
            plans = ["" if reply.fault else first_line(reply.text) for reply in replies]
            fields["plan"] = plans[(yield from self._pick(case, "plan", plans))]
        prompt = template("planned_code" if self.plans else "code").fill(case.examples, **fields)
        limits = {"max_tokens": self.max_code_tokens, "stop": ("\n\n", "# Question")}
        replies = yield from self._draw(case, prompt, f"code {number}", self.programs, 1, **limits)
        heading = f"# {fields['plan']}\n" if self.plans else ""
        written = [Candidate(query, heading + extract_program(r.text), None, r.fault or None, ()) for r in replies]
        if self.aggregator != "unrun":
            return written
        whole = [candidate for candidate in written if not candidate.error] or written
        return [whole[(yield from self._pick(case, "program", [candidate.code for candidate in whole]))]]

    def execute_all(self, case: Case, written: list[Candidate]) -> Batched[list[Candidate]]:
        """Identical programs run once."""
        codes = list(dict.fromkeys(candidate.code for candidate in written if not candidate.error))
        results = dict(zip(codes, (yield from together(self.execute(case, "", code) for code in codes)), strict=True))
        return [each if each.error else replace(results[each.code], query=each.query) for each in written]

    def execute(self, case: Case, query: str, code: str) -> Batched[Candidate]:
        image, question = case.image, case.sample.text
        api = VisionAPI(image, self.answerer, self.finder, case.usage, self.tools)
        inputs = {"img": CropHandle(box=image.whole), "images": [CropHandle(box=place) for place in image.places]}
        try:
            value = yield from self.sandbox.run(code, inputs | {"question": question}, api.functions())
            if isinstance(value, dict) and "box" in value:  # a crop shows where the answer is
                value = yield from api.functions()["query"](value, question)
            return Candidate(query, code, to_answer(value), None, tuple(api.trace), round(api.confidence, 4))
        except ProgramError as error:
            return Candidate(query, code, None, str(error), tuple(api.trace))

    def aggregate(self, case: Case, candidates: list[Candidate]) -> Batched[int | None]:
        """Chooses an answer, then a program that gave it. Failed programs do not vote."""
        votes = Counter(candidate.answer for candidate in candidates if candidate.answer)
        if not votes:
            return None
        if self.aggregator == "confidence":
            return most_trusted(case.sample.text, candidates)
        answer = votes.most_common(1)[0][0]
        if self.aggregator == "llm":
            answer = yield from llm_choice(self.llm, case.sample.text, votes, case.usage)
        giving = [index for index, candidate in enumerate(candidates) if candidate.answer == answer]
        if self.aggregator != "llm":
            return giving[0]
        return giving[(yield from self._pick(case, "program", [candidates[index].code for index in giving]))]
