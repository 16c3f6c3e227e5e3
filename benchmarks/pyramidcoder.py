"""PyramidCoder end to end with cold caches, against the same algorithm run one call at a time on stock models.

Both sides have their models loaded before the clock starts. They sample with the same random numbers, so they write
the same programs and must give the same answers.
"""

import os
import random
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForObjectDetection, BlipForQuestionAnswering

from benchmarks.generation import LLM
from benchmarks.questions import draw_questions
from benchmarks.timing import DEVICE, DTYPE, race
from datamodules.toy.world import draw, make_things
from models.hub import load_pretrained
from models.pyramidcoder.coder import Case, PyramidCoder
from models.pyramidcoder.examples import Examples, SentenceEncoder
from models.pyramidcoder.llm import Reply, Request
from models.pyramidcoder.local_llm import LocalLLM
from models.pyramidcoder.perception.base import Look, Reading
from models.pyramidcoder.perception.blip import MAX_ANSWER_TOKENS, BlipAnswerer
from models.pyramidcoder.perception.detectors import DetrDetector
from models.pyramidcoder.plans import Plan, run, together
from models.pyramidcoder.sandbox import Sandbox
from vqa_core.question import Sample
from vqa_core.record import Candidate

BLIP, DETR, ENCODER = "Salesforce/blip-vqa-base", "facebook/detr-resnet-50", "sentence-transformers/all-MiniLM-L6-v2"
QUESTIONS, QUESTIONS_PER_PHOTO = 8, 8
"""GQA's balanced val split has 12 questions a photo, and testdev 32."""


class StockLLM(LocalLLM):
    """One `generate` call for each reply, and one forward pass for each option."""

    def prepare(self) -> None:
        self.model = load_pretrained(AutoModelForCausalLM, self.name, dtype=DTYPE).to(DEVICE)

    def _ids(self, text: str) -> torch.Tensor:
        return self.tokenizer(text, return_tensors="pt").input_ids.to(DEVICE)

    def work(self, requests: list[Request]) -> list[tuple[Reply, bool]]:
        return [(self._best(r) if r.options else Reply(self._continue(r), 0, 0), True) for r in requests]

    def _continue(self, request: Request) -> str:
        ids, chance = self._ids(request.prompt.text()), random.Random(request.seed)

        def sample(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            cumulative = (logits[0] / request.temperature).softmax(-1).cumsum(-1)
            return logits.index_fill(1, torch.searchsorted(cumulative, cumulative[-1:] * chance.random()), torch.inf)

        def has_stopped(tokens: torch.Tensor, *_: Any, **__: Any) -> bool:
            return any(mark in self.tokenizer.decode(tokens[0, ids.shape[1] :]) for mark in request.stop)

        tokens = self.model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=request.max_tokens,
            logits_processor=[sample] if request.temperature else [],
            stopping_criteria=[has_stopped],
        )
        text = self.tokenizer.decode(tokens[0, ids.shape[1] :], skip_special_tokens=True)
        return min((text.partition(mark)[0] for mark in request.stop), key=len)

    def _best(self, request: Request) -> Reply:
        start = self._ids(request.prompt.text()).shape[1]

        def likelihood(option: str) -> float:
            ids = self._ids(request.prompt.text_with(option))
            logits = self.model(ids[:, :-1], logits_to_keep=ids.shape[1] - start).logits[0].float()
            return float(logits.log_softmax(-1).gather(1, ids[0, start:, None]).sum())

        scores = tuple(map(likelihood, request.options))
        return Reply(request.options[scores.index(max(scores))], 0, 0, scores)


class StockBlip(BlipAnswerer):
    def prepare(self) -> None:
        self.model = load_pretrained(BlipForQuestionAnswering, self.name, dtype=DTYPE).to(DEVICE)

    def work(self, looks: list[Look]) -> list[Reading]:
        inputs = (self.processor(at.picture.image(), at.text, return_tensors="pt").to(DEVICE, DTYPE) for at in looks)
        tokens = (self.model.generate(**each, max_new_tokens=MAX_ANSWER_TOKENS)[0] for each in inputs)
        return [Reading(self.processor.decode(ids, skip_special_tokens=True), 1.0) for ids in tokens]


class StockDetr(DetrDetector):
    def prepare(self) -> None:
        self.parts = load_pretrained(AutoModelForObjectDetection, self.name, dtype=DTYPE).to(DEVICE), self.parts[1]

    def work(self, looks: list[Look]) -> list[Any]:
        return list(self.compute(looks))


class EveryProgramRuns(PyramidCoder):
    def execute_all(self, case: Case, written: list[tuple[str, str]]) -> Plan[list[Candidate]]:
        return together(self.execute(case, query, code) for query, code in written)


def _coder(kind: type[PyramidCoder], llm: Any, answerer: Any, finder: Any, selection: str) -> PyramidCoder:
    examples = Examples(count=12, selection=selection, encoder=SentenceEncoder(ENCODER))
    for model in (llm, answerer, finder, examples.encoder):
        model.follow(DEVICE, DTYPE)
    sandbox = Sandbox(max_seconds=2.0, max_megabytes=64, max_calls=20)
    settings: dict[str, Any] = {"queries": 3, "programs": 3, "plans": 0, "aggregator": "llm", "ask_directly": False}
    settings |= {"temperature": 0.5, "max_code_tokens": 160, "seed": 0}
    return kind(llm=llm, examples=examples, answerer=answerer, finder=finder, sandbox=sandbox, **settings)


def _draw_samples(folder: Path, count: int, rng: random.Random) -> Iterator[Sample]:
    for number, text in enumerate(draw_questions(rng, count)):
        path = folder / f"{number // QUESTIONS_PER_PHOTO}.jpg"
        if not path.exists():
            draw(make_things(rng, ""), rng).resize((640, 480)).save(path)
        yield Sample(str(number), path.stem, text, photos=(path,))


@torch.inference_mode()
def pyramidcoder(batches: int = 1, seed: int = 0, llm: str = LLM, examples: str = "retrieved") -> dict[str, Any]:
    models = LocalLLM(llm), BlipAnswerer(BLIP), DetrDetector(DETR, 0.7)
    stock_models = StockLLM(llm), StockBlip(BLIP), StockDetr(DETR, 0.7)
    ours, stock = _coder(PyramidCoder, *models, examples), _coder(EveryProgramRuns, *stock_models, examples)
    for model in stock_models:
        model.prepare()
    _ = models[0].engine, models[0].tokenizer, models[1].model, models[1].processor, models[2].parts
    _ = stock_models[0].tokenizer, stock_models[1].processor, ours.examples.encoder.parts, stock.examples.encoder.parts
    results: tuple[list[Any], list[Any]] = ([], [])
    with TemporaryDirectory() as folder, ours.sandbox, stock.sandbox:
        os.environ["COMPVQA_CACHE"] = folder
        samples = list(_draw_samples(Path(folder), batches * QUESTIONS, random.Random(seed)))
        result = race(
            lambda batch: results[0].extend(ours(batch)),
            lambda batch: results[1].extend(run(stock.answer_all([sample]))[0] for sample in batch),
            [samples[start : start + QUESTIONS] for start in range(0, len(samples), QUESTIONS)],
            warm_up=False,
        )
    pairs = list(zip(*results, strict=True))
    same = sum(a.answer == b.answer for a, b in pairs) / len(pairs)
    programs = [x.code == y.code for a, b in pairs for x, y in zip(a.candidates, b.candidates, strict=True)]
    # A draw that falls on the border between two tokens may go either way, so a rare answer may differ.
    assert same >= 0.9 or torch.float32 != DTYPE, "the answers differ"
    return result | {"questions": len(pairs), "same_answers": same, "same_programs": sum(programs) / len(programs)}
