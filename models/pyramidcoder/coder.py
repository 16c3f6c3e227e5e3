"""Algorithm 1 of the paper. Its ablations and baselines are other settings of the same steps."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase

from msgspec.structs import replace

from models.batching import Batched, together
from models.llm.base import LLM, Reply, Request
from models.llm.prompt import Example, Prompt, first_line, without
from models.pyramidcoder import voting
from models.pyramidcoder.api import CropHandle, Tool, VisionAPI, describe_api
from models.pyramidcoder.examples import Examples
from models.pyramidcoder.predicates import PredicateAPI
from models.pyramidcoder.prompts import template
from models.pyramidcoder.rephrasings import is_faithful
from models.pyramidcoder.replies import extract_program
from models.pyramidcoder.sandbox import Sandbox
from models.vision.base import Answerer, Finder
from models.vision.images import QuestionImage
from vqa_core.errors import InputError, ProgramError, require_choice
from vqa_core.language.short_answers import to_answer
from vqa_core.question import Sample
from vqa_core.record import Candidate, Record, Status, TraceStep, Usage

AGGREGATORS = ("llm", "majority", "unrun", "confidence")
MAX_CANDIDATES = len(ascii_uppercase) - 1
"""The LLM picks one by its letter, and the bare question may take one more."""
MAX_LINE_TOKENS = 64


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
    """Rephrases a question, writes programs for each phrasing, runs them, and chooses among their answers.

    - `queries` is the paper's N, the question itself included, and `programs` its M, the first of them greedy.
    - With `plans`, the LLM first says in words how to go about it, and picks the best of that many plans.
    - `ask_directly` adds the bare question to the candidates.
    - With `check_rephrasings`, one that asks something else gives way to the question itself.
    - With `check_answers`, an answer of the wrong form fails. None means: where the LLM chooses among several.
    - With `stop_early`, programs are not run once their votes cannot change the answer.
    - With `predicates`, programs can also call those of `PredicateAPI`.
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
    check_answers: bool | None = None
    stop_early: bool = False
    predicates: bool = False
    tools: tuple[Tool, ...] = ()

    def __post_init__(self) -> None:
        require_choice("method.coder.aggregator", self.aggregator, AGGREGATORS)
        is_too_low = min(self.queries, self.programs) < 1 or min(self.plans, self.temperature) < 0
        if is_too_low or max(self.plans, self.queries * self.programs) > MAX_CANDIDATES:
            raise InputError(
                "Under method.coder, queries and programs must be 1 or more, nothing may be negative, "
                f"and neither plans nor queries times programs may pass {MAX_CANDIDATES}."
            )
        if self.plans and not all("plan" in example for example in self.examples.pools[1]):
            raise InputError("This method writes plans, so each example in method.coder.examples.file needs a `plan`.")
        for tool in self.tools:
            if tool.__name__ in self.api.names:
                raise InputError(f"The tool {tool.__name__} needs a name of its own: the API has such a function.")

    @property
    def api(self) -> type[VisionAPI]:
        return PredicateAPI if self.predicates else VisionAPI

    def answer(self, sample: Sample, image: QuestionImage) -> Batched[Record]:
        """Answers one question. When every program fails, the vision model is asked the question outright."""
        case = Case(sample, image)
        case.examples = yield from self.choose_examples(case)
        queries = yield from self.rephrase(case)
        groups = yield from together(self.write(case, query, number) for number, query in enumerate(queries))

        direct = f"answer = query(img, {json.dumps(sample.text, ensure_ascii=False)})"
        written = [Candidate(sample.text, direct, None, None, ())] if self.ask_directly else []
        written += [candidate for group in groups for candidate in group]
        candidates = yield from self.execute_all(case, written)

        chosen = yield from self.aggregate(case, candidates)
        if chosen is None:
            final = yield from self.execute(case, direct)
        else:
            final = candidates[chosen]
        return Record(
            sample.id,
            final.answer,
            Status.ALL_PROGRAMS_FAILED if chosen is None else Status.OK,
            trace=final.trace,
            candidates=tuple(candidates),
            chosen=chosen,
            usage=case.usage,
            set_aside=tuple(case.unused),
        )

    def choose_examples(self, case: Case) -> Batched[list[Example]]:
        """Returns the question's worked examples. With `predicates`, those that have code for them show that."""
        examples = yield from self.examples.choose(case.sample.text, len(case.image.places))
        if not self.predicates:
            return examples
        return [example | {"code": example.get("code_with_predicates", example["code"])} for example in examples]

    def rephrase(self, case: Case) -> Batched[list[str]]:
        """Returns the question and its rephrasings. It stands in for any that is of no use."""
        request = Request(self._prompt("rephrase", case), MAX_LINE_TOKENS)
        replies = yield from self._draw(case, request, "rephrase", self.queries - 1, is_first_greedy=False)
        question = case.sample.text
        queries = [question]
        for reply in replies:
            line = _line_of(reply)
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
        """Returns the programs for one query, which have yet to run. One whose reply had a fault has failed already."""
        fields = {"api": describe_api(len(case.image.places), self.tools, self.api), "question": query}
        heading = ""
        if self.plans:
            request = Request(template("plan").fill(case.examples, **fields), MAX_LINE_TOKENS)
            replies = yield from self._draw(case, request, f"plan {number}", self.plans)
            plans = [_line_of(reply) for reply in replies]
            best = yield from self._pick(case, "plan", plans)
            fields["plan"] = plans[best]
            heading = f"# {plans[best]}\n"

        prompt = template("planned_code" if self.plans else "code").fill(case.examples, **fields)
        request = Request(prompt, self.max_code_tokens, stop=("\n\n", "# Question"))
        replies = yield from self._draw(case, request, f"code {number}", self.programs)
        written = [Candidate(query, heading + extract_program(r.text), None, r.fault or None, ()) for r in replies]
        if self.aggregator != "unrun":
            return written
        whole = [candidate for candidate in written if not candidate.error] or written
        best = yield from self._pick(case, "program", [candidate.code for candidate in whole])
        return [whole[best]]

    def execute_all(self, case: Case, written: list[Candidate]) -> Batched[list[Candidate]]:
        """Runs each distinct program once, and returns the candidates in order, without any that was not needed."""
        must_check = self.check_answers
        if must_check is None:
            must_check = self.aggregator == "llm" and len(written) > 1
        waiting = Counter(candidate.code for candidate in written if not candidate.error)
        results: dict[str, Candidate] = {}
        votes: Counter[str] = Counter()
        while codes := self._next_programs(waiting, votes):
            for result in (yield from together(self.execute(case, code) for code in codes)):
                if must_check:
                    result = voting.with_form_checked(case.sample.text, result)
                results[result.code] = result
                times_written = waiting.pop(result.code)
                if result.answer:
                    votes[result.answer] += times_written
        return [
            candidate if candidate.error else replace(results[candidate.code], query=candidate.query)
            for candidate in written
            if candidate.error or candidate.code in results
        ]

    def _next_programs(self, waiting: Counter[str], votes: Counter[str]) -> list[str]:
        """Returns the programs to run now: all, or with `stop_early` the fewest that could settle the vote."""
        if not self.stop_early or self.aggregator not in voting.SHARE_TO_WIN:
            return list(waiting)
        needed = voting.votes_to_settle(votes, waiting.total(), voting.SHARE_TO_WIN[self.aggregator])
        codes = []
        for code, times_written in waiting.most_common():
            if needed > 0:
                codes.append(code)
            needed -= times_written
        return codes

    def execute(self, case: Case, code: str) -> Batched[Candidate]:
        """Runs one program in the sandbox, and returns its answer or its error, with its trace."""
        question = case.sample.text
        api = self.api(case.image, self.answerer, self.finder, case.usage, self.tools)
        functions = api.functions()
        inputs = {
            "img": CropHandle(box=case.image.whole),
            "images": [CropHandle(box=place) for place in case.image.places],
            "question": question,
        }
        try:
            value = yield from self.sandbox.run(code, inputs, functions)
            if isinstance(value, dict) and "box" in value:  # a crop shows where the answer is
                value = yield from functions["query"](value, question)
            return Candidate(question, code, to_answer(value), None, tuple(api.trace), round(api.confidence, 4))
        except ProgramError as error:
            return Candidate(question, code, None, str(error), tuple(api.trace))

    def aggregate(self, case: Case, candidates: list[Candidate]) -> Batched[int | None]:
        """Chooses an answer, and returns the index of a program that gave it, or None if every program failed."""
        votes = voting.count_votes(candidates)
        if not votes:
            return None
        if self.aggregator == "confidence":
            return voting.most_trusted(case.sample.text, candidates)
        if self.aggregator != "llm":
            ((commonest, _),) = votes.most_common(1)
            return [candidate.answer for candidate in candidates].index(commonest)
        answer = yield from voting.llm_choice(self.llm, case.sample.text, votes, case.usage)
        giving = [index for index, candidate in enumerate(candidates) if candidate.answer == answer]
        best = yield from self._pick(case, "program", [candidates[index].code for index in giving])
        return giving[best]

    def _draw(
        self, case: Case, request: Request, step: str, count: int, is_first_greedy: bool = True
    ) -> Batched[list[Reply]]:
        """Returns `count` replies. Each is seeded by its question and step, so that batching does not change it."""
        requests = []
        for number in range(count):
            # A stored reply's key has the temperature as JSON, so a greedy one keeps the type of the option.
            temperature = 0 * self.temperature if is_first_greedy and number == 0 else self.temperature
            seed = f"{self.seed} {case.sample.id} {step} {number}"
            requests.append(request._replace(temperature=temperature, seed=seed))
        return together(self.llm.send(each, case.usage) for each in requests)

    def _prompt(self, name: str, case: Case, **fields: str) -> Prompt:
        """Fills a template that has examples of its own."""
        form = template(name)
        return form.fill(without(case.sample.text, form.examples), question=case.sample.text, **fields)

    def _pick(self, case: Case, kind: str, texts: Sequence[str]) -> Batched[int]:
        """Returns the index of the plan or program that the LLM thinks best."""
        lettered = dict(zip(ascii_uppercase, dict.fromkeys(texts), strict=False))
        listing = "\n".join(f"{kind.title()} {letter}:\n{text}" for letter, text in lettered.items())
        request = Request(self._prompt(f"choose_{kind}", case, options=listing), options=tuple(lettered))
        letter = yield from self.llm.ask(request, case.usage)
        return texts.index(lettered[letter])


def _line_of(reply: Reply) -> str:
    return "" if reply.fault else first_line(reply.text)
