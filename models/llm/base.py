"""What is asked of a language model, wherever it runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from models.batching import Batched, call
from models.llm.prompt import Prompt
from models.runtime.hub import FrozenModel
from models.runtime.reply_cache import through_cache
from models.runtime.thinking import after_thinking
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

    def is_answered_by(self, text: str) -> bool:
        """Whether a reply that goes on has said all that was wanted: its one line, or its block of code."""
        return "\n" in text.lstrip() if self.stop == ("\n",) else text.count("```") >= 2


class Reply(NamedTuple):
    """`likelihoods` are the log-probabilities of a request's options, from a model that has them.

    With a `fault`, the text is not a whole reply. That is None where it was not noted.
    """

    text: str
    prompt_tokens: int
    completion_tokens: int
    likelihoods: tuple[float, ...] = ()
    fault: str | None = None


class LLM(FrozenModel, ABC):
    has_likelihoods = False

    @abstractmethod
    def reply(self, requests: list[Request]) -> Iterable[Reply]: ...

    def is_sound(self, request: Request, reply: Reply) -> bool:
        """Whether a reply may be cached."""
        return True

    def ask(self, request: Request, usage: Usage) -> Batched[str]:
        """A reply with a fault is empty, or the first of the options."""
        if len(request.options) == 1:
            return request.options[0]
        reply = yield from self.send(request, usage)
        return "" if reply.fault and not request.options else reply.text

    def send(self, request: Request, usage: Usage) -> Batched[Reply]:
        reply, is_new = yield from call(self.work, request if request.temperature else request._replace(seed=""))
        usage.prompt_tokens += reply.prompt_tokens * is_new
        usage.completion_tokens += reply.completion_tokens * is_new
        usage.cached_replies += not is_new
        return reply._replace(text=after_thinking(reply.text))

    def work(self, requests: list[Request]) -> list[tuple[Reply, bool]]:
        identity, self.has_answered = self.identity(), True
        return through_cache(
            requests, lambda request: (identity, request), self.reply, Reply, self.is_sound, self.is_served
        )
