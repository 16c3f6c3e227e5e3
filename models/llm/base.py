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
    """A prompt, and how to reply to it.

    With `options`, the reply is one of them, and the first when in doubt. Otherwise it is free text: greedy at
    temperature 0, and else decided by `seed` alone. `stop` ends a completion model's reply.
    """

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
    """A model's text, and the tokens that it cost.

    `likelihoods` are the log-probabilities of the request's options, from a model that has them. `fault` says why the
    text is not a whole reply. It is empty for a whole one, and None where that was not noted.
    """

    text: str
    prompt_tokens: int
    completion_tokens: int
    likelihoods: tuple[float, ...] = ()
    fault: str | None = None


class LLM(FrozenModel, ABC):
    """A frozen language model whose replies are cached. A subclass writes `reply`."""

    has_likelihoods = False

    @abstractmethod
    def reply(self, requests: list[Request]) -> Iterable[Reply]:
        """Runs the model, and returns a reply for each request, in order."""

    def is_sound(self, request: Request, reply: Reply) -> bool:
        """Whether a reply may be cached."""
        return True

    def ask(self, request: Request, usage: Usage) -> Batched[str]:
        """Returns the text of the reply. After a fault that is empty, or the first of the options."""
        if len(request.options) == 1:
            return request.options[0]
        reply = yield from self.send(request, usage)
        return "" if reply.fault and not request.options else reply.text

    def send(self, request: Request, usage: Usage) -> Batched[Reply]:
        """Returns the reply without any thinking, and adds its cost to `usage`."""
        if not request.temperature:
            request = request._replace(seed="")  # greedy replies share one entry of the cache
        reply, is_new = yield from call(self.work, request)
        if is_new:
            usage.prompt_tokens += reply.prompt_tokens
            usage.completion_tokens += reply.completion_tokens
        else:
            usage.cached_replies += 1
        return reply._replace(text=after_thinking(reply.text))

    def work(self, requests: list[Request]) -> list[tuple[Reply, bool]]:
        """Returns each request's reply, from the cache or else from the model, and whether it is new."""
        identity = self.identity()
        self.has_answered = True
        return through_cache(
            requests,
            key=lambda request: (identity, request),
            compute=self.reply,
            schema=Reply,
            is_sound=self.is_sound,
            is_served=self.is_served,
        )
