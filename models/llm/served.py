"""A language model behind an OpenAI-compatible server."""

from collections.abc import Iterator
from functools import partial
from typing import Any
from zlib import crc32

from models.llm.base import LLM, Reply, Request
from models.runtime.server import Server, named_option
from models.runtime.thinking import after_thinking


class ServedLLM(LLM):
    """Without `chat`, it uses the completions endpoint. `options` are the server's."""

    is_served = True

    def __init__(self, name: str, url: str, chat: bool = True, **options: Any) -> None:
        super().__init__(name)
        self.chat, self.server = chat, Server("llm", name, url, **options)

    def identity(self) -> str:
        """Its replies cost money, so they outlive changes to this class, though not to a subclass."""
        return f"{self.server.identity()} chat={self.chat}" + ("" if type(self) is ServedLLM else super().identity())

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
        text, fault = got.text, "" if request.is_answered_by(got.text) else got.fault
        if request.options:
            named = named_option(text, request.options)
            text, fault = named or request.options[0], "" if named else got.fault
        return Reply(text, got.prompt_tokens, got.completion_tokens, fault=fault)

    def is_sound(self, request: Request, reply: Reply) -> bool:
        """Release 0.3 cached every reply, and did not note how it ended."""
        if reply.fault is not None:
            return not reply.fault
        text = after_thinking(reply.text)
        return bool(text.strip()) and (reply.completion_tokens < request.max_tokens or request.is_answered_by(text))
