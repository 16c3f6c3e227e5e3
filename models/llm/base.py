"""What is asked of a language model, wherever it runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from models.batching import Batched, call
from models.hub import FrozenModel
from models.llm.prompt import Prompt
from models.reply_cache import through_cache
from vqa_core.record import Usage


class Request(NamedTuple):
    """With `options`, the reply is one of them, and the first when in doubt. Otherwise it is free text: greedy at
    temperature 0, and else decided by `seed` alone. `stop` ends a completion model's reply."""

    prompt: Prompt
    max_tokens: int = 16
    stop: tuple[str, ...] = ("\n",)
    temperature: float = 0.0
    seed: str = ""
    options: tuple[str, ...] = ()


class Reply(NamedTuple):
    """`likelihoods` are the log-probabilities of a request's options, from a model that has them."""

    text: str
    prompt_tokens: int
    completion_tokens: int
    likelihoods: tuple[float, ...] = ()


class LLM(FrozenModel, ABC):
    has_likelihoods = False

    @abstractmethod
    def reply(self, requests: list[Request]) -> Iterable[Reply]: ...

    def ask(self, request: Request, usage: Usage) -> Batched[str]:
        if len(request.options) == 1:
            return request.options[0]
        return (yield from self.send(request, usage)).text

    def send(self, request: Request, usage: Usage) -> Batched[Reply]:
        reply, is_new = yield from call(self.work, request if request.temperature else request._replace(seed=""))
        usage.prompt_tokens += reply.prompt_tokens * is_new
        usage.completion_tokens += reply.completion_tokens * is_new
        usage.cached_replies += not is_new
        return reply

    def work(self, requests: list[Request]) -> list[tuple[Reply, bool]]:
        identity = self.identity()
        return through_cache(requests, lambda request: (identity, request), self.reply, Reply)
