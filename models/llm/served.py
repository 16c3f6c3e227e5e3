"""A language model behind an OpenAI-compatible server."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from zlib import crc32

from models.llm.base import LLM, Reply, Request
from models.runtime.server import Server, named_option
from models.runtime.thinking import after_thinking


class ServedLLM(LLM):
    """Asks a server's chat endpoint, or without `chat` its completions endpoint. `options` are those of `Server`."""

    is_served = True

    def __init__(self, name: str, url: str, chat: bool = True, **options: Any) -> None:
        super().__init__(name)
        self.chat = chat
        self.server = Server("llm", name, url, **options)

    def identity(self) -> str:
        """Names the server's model. Replies cost money, so they outlive changes to this class, if not to a subclass."""
        served = f"{self.server.identity()} chat={self.chat}"
        return served if type(self) is ServedLLM else served + super().identity()

    def work(self, requests: list[Request]) -> list[tuple[Reply, bool]]:
        return self.server.under_one_identity(partial(super().work, requests))

    def reply(self, requests: list[Request]) -> Iterator[Reply]:
        return self.server.map(self._reply, requests)

    def _reply(self, request: Request) -> Reply:
        settings = {"temperature": request.temperature, "seed": crc32(request.seed.encode()) >> 1}
        if self.chat:
            greeting = [{"role": "user", "content": "Say hello."}]
            got = self.server.complete(request.prompt.messages(), greeting, request.max_tokens, **settings)
        else:
            got = self.server.complete(
                request.prompt.text(), "One, two,", request.max_tokens, stop=request.stop, **settings
            )
        if request.options:
            named = named_option(got.text, request.options)
            text = named or request.options[0]
            is_whole = bool(named)
        else:
            text = got.text
            is_whole = request.is_answered_by(text)
        return Reply(text, got.prompt_tokens, got.completion_tokens, fault="" if is_whole else got.fault)

    def is_sound(self, request: Request, reply: Reply) -> bool:
        """Whether a reply is whole, which its `fault` tells.

        Release 0.3 cached replies with no `fault`. Such a one is whole if it has text after any thinking, and either
        ended before the limit on tokens or had said all that was wanted.
        """
        if reply.fault is not None:
            return not reply.fault
        text = after_thinking(reply.text)
        return bool(text.strip()) and (reply.completion_tokens < request.max_tokens or request.is_answered_by(text))
