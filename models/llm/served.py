"""A language model behind an OpenAI-compatible server."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit
from zlib import crc32

import openai

from models.llm.base import LLM, Reply, Request
from vqa_core.errors import InputError


class ServedLLM(LLM):
    """The key is read from the environment variable `key_variable`, so it is in no config, log or run folder.

    The client retries rate limits, server errors and lost connections with back-off, `retries` times.
    """

    def __init__(
        self, *, name: str, url: str, key_variable: str, chat: bool, concurrency: int, retries: int, timeout: float
    ) -> None:
        address = urlsplit(url)
        if address.username or address.query or address.scheme not in ("http", "https"):
            raise InputError(
                f"llm.url must be a plain address, as http://localhost:8000/v1. Put a key in {key_variable}."
            )
        super().__init__(name)
        self.url, self.chat, self.concurrency = url, chat, max(concurrency, 1)
        self.key_variable, self._key = key_variable, os.environ.get(key_variable, "").strip()
        self.client = openai.OpenAI(base_url=url, api_key=self._key or "none", max_retries=retries, timeout=timeout)

    def identity(self) -> str:
        return f"{self.url} {self.name} chat={self.chat}"

    def reply(self, requests: list[Request]) -> Iterator[Reply]:
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            yield from pool.map(self._reply, requests)
        except openai.OpenAIError as error:
            cause = str(error).replace(self._key, "[key]") if self._key else str(error)
            raise InputError(f"{self.name} at {self.url} failed: {cause[:400]}\n{self._advice(error)}") from None
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _advice(self, error: openai.OpenAIError) -> str:
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            return f"Set {self.key_variable} to a key that this server accepts."
        if isinstance(error, openai.NotFoundError | openai.BadRequestError | openai.UnprocessableEntityError):
            return "Check llm.name, llm.url and llm.chat."
        return "Check the server, then run the command again: the replies so far are cached."

    def _reply(self, request: Request) -> Reply:
        settings: dict[str, Any] = {
            "model": self.name,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": crc32(request.seed.encode()) >> 1,
        }
        messages: Any = request.prompt.messages()
        if self.chat:
            result: Any = self.client.chat.completions.create(**settings, messages=messages)
        else:
            result = self.client.completions.create(**settings, prompt=request.prompt.text(), stop=list(request.stop))
        if not getattr(result, "choices", None):
            raise openai.OpenAIError("its reply holds no completion.")
        text = (result.choices[0].message.content if self.chat else result.choices[0].text) or ""
        usage = (result.usage.prompt_tokens, result.usage.completion_tokens) if result.usage else (0, 0)
        return Reply(named_option(text, request.options) if request.options else text, *usage)


def named_option(text: str, options: tuple[str, ...]) -> str:
    """The option that a reply names first; of two that start there, the longer. When it names none, the first."""

    def place(option: str) -> tuple[float, int]:
        ignore_case = re.IGNORECASE if len(option) > 1 else 0  # "a" is a word, and "A" a program
        found = re.search(rf"(?<!\w){re.escape(option)}(?!\w)", text, ignore_case)
        return (found.start(), -len(option)) if found else (float("inf"), 0)

    return min(options, key=place)
