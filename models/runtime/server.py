"""A model behind an OpenAI-compatible server, whatever dialect that speaks."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import openai

from models.runtime.dialect import Dialect
from models.runtime.thinking import CUT_OFF, after_thinking, has_thinking
from vqa_core.errors import InputError

_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
_REJECTED = (openai.BadRequestError, openai.UnprocessableEntityError, openai.PermissionDeniedError)


class _IdentityChanged(Exception):
    """The server has refused a field on which its replies depend, so they belong under another key of the cache."""


class Completion(NamedTuple):
    """With a `fault`, the text is not a whole reply. `first_tokens` are the likeliest, with their log-probabilities."""

    text: str = ""
    fault: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    first_tokens: tuple[tuple[str, float], ...] = ()

    @property
    def has_text(self) -> bool:
        return self.fault in ("", CUT_OFF)


class Server:
    """The key is read from the environment variable `key_variable`, so it is in no config, log or run folder.

    The client retries rate limits, server errors and lost connections with back-off, `retries` times. An optional
    field that the server refuses is left out from then on, and that is logged. A model that thinks though it is asked
    not to gets `thinking_tokens` more. `extra` fields go into every request. `option` is the config group, for
    messages.
    """

    def __init__(
        self,
        option: str,
        name: str,
        url: str,
        key_variable: str = "LLM_API_KEY",
        concurrency: int = 8,
        retries: int = 6,
        timeout: float = 120.0,
        thinking_tokens: int = 4096,
        extra: dict[str, Any] | None = None,
    ) -> None:
        address = urlsplit(url)
        if address.username or address.query or address.scheme not in ("http", "https"):
            raise InputError(
                f"{option}.url must be a plain address, as http://localhost:8000/v1. Put a key in {key_variable}."
            )
        self.option, self.name, self.url, self.concurrency = option, str(name), url, max(concurrency, 1)
        self.key_variable, self._key = key_variable, os.environ.get(key_variable, "").strip()
        self.thinking_tokens, self.extra = thinking_tokens, extra or {}
        self.client = openai.OpenAI(base_url=url, api_key=self._key or "none", max_retries=retries, timeout=timeout)
        self.dialect = Dialect(self.name)
        self._identity_in_use = self.identity()
        self._thinks = self._works = False

    def identity(self) -> str:
        """Returns the server's part of the cache's key. It changes when a field that shapes replies is refused."""
        extra = f" {sorted(self.extra.items())}" if self.extra else ""
        return f"{self.url} {self.name}{extra}{self.dialect.key()}"

    def under_one_identity[T](self, cached_work: Callable[[], T]) -> T:
        """Runs work that takes `identity()` for its key, and starts it again whenever that changes.

        So a sampled reply is never stored as a greedy one. A refused request costs nothing, and the new start finds
        what earlier runs stored under the new key.
        """
        while True:
            self._identity_in_use = self.identity()
            with suppress(_IdentityChanged):
                return cached_work()

    def map[T](self, ask: Callable[[Any], T], requests: Sequence[Any]) -> Iterator[T]:
        """Yields the results in order. Its threads are daemons, so a hung server does not hold up an exit."""
        alone = 0 if self._works else 1  # the first request finds out what the server takes
        with ThreadPool(self.concurrency) as pool:
            try:
                yield from pool.imap(ask, requests[:alone])
                yield from pool.imap(ask, requests[alone:])
            except openai.OpenAIError as error:
                raise self._failure(error, self._advice(error)) from None

    def complete(self, prompt: Any, trivial: Any, max_tokens: int, **optional: Any) -> Completion:
        """`prompt` is a list of chat messages, or a text to continue.

        Until one reply has had text, a fault is checked with the `trivial` prompt. If that fails too, the run stops.
        """
        optional |= {} if isinstance(prompt, str) else _NO_THINKING
        worked, completion = self._works, self._with_budget(prompt, max_tokens, optional)
        if completion.has_text or worked or self._with_budget(trivial, max_tokens, optional).has_text:
            self._works = True
            return completion
        plain = {key: value for key, value in optional.items() if key in ("temperature", "stop")}
        if not self._with_budget(trivial, max_tokens, plain).has_text:
            raise self._failure(completion.fault, f"Check {self.option}.name and the options beside it.")
        self.dialect.leave_out(optional.keys() - plain.keys())  # it refused one of them, and did not say which
        return self._with_budget(prompt, max_tokens, plain)

    def _with_budget(self, prompt: Any, max_tokens: int, optional: dict[str, Any]) -> Completion:
        had_budget = self._thinks
        completion = self._send(prompt, max_tokens + (self.thinking_tokens if had_budget else 0), optional)
        if completion.fault and self._thinks and not had_budget:
            return self._with_budget(prompt, max_tokens, optional)
        return completion

    def _send(self, prompt: Any, max_tokens: int, optional: dict[str, Any]) -> Completion:
        fields = self.dialect.translate(optional | {"max_tokens": max_tokens})
        if self.identity() != self._identity_in_use:
            raise _IdentityChanged
        path, key = ("/completions", "prompt") if isinstance(prompt, str) else ("/chat/completions", "messages")
        body = {"model": self.name, key: prompt, **fields, **self.extra}
        try:
            reply = self.client.post(path, cast_to=object, body={k: v for k, v in body.items() if v is not None})
        except _REJECTED as error:
            said = error.response.text
            own_fields = {name: value for name, value in fields.items() if name not in self.extra}
            if self.dialect.learn(own_fields, said):
                return self._send(prompt, max_tokens, optional)
            if isinstance(error, openai.PermissionDeniedError):
                raise
            return Completion(fault=f"the server refused the request: {self._without_key(said)}")
        self.dialect.accept(fields)
        try:
            return self._read(reply)
        except (AttributeError, LookupError, TypeError):
            return Completion(fault="the server's reply holds no completion")

    def _read(self, reply: Any) -> Completion:
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        message, ending = choice.get("message") or {}, choice.get("finish_reason")
        content = message.get("content") or choice.get("text") or ""
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part.get("type") == "text")
        text = after_thinking(content)
        hidden = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        thought = bool(has_thinking(content) or hidden or message.get("reasoning") or message.get("reasoning_content"))
        fault = ""
        if message.get("refusal") or ending == "content_filter":
            text, fault = "", f"the model refused: {message.get('refusal') or 'the content filter stopped it'}"
        elif not text.strip() and (thought or ending == "length"):
            thought, fault = True, f"the budget of tokens went on thinking; raise {self.option}.thinking_tokens"
        elif not text.strip():
            fault = "the reply is empty"
        elif ending == "length":
            fault = CUT_OFF
        self._thinks |= thought
        tokens = [] if thought else (choice.get("logprobs") or {}).get("content") or []
        first = tuple(
            (each["token"], each["logprob"]) for token in tokens[:1] for each in token.get("top_logprobs") or ()
        )
        return Completion(text, fault, usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0, first)

    def _without_key(self, cause: object) -> str:
        return (str(cause).replace(self._key, "[key]") if self._key else str(cause))[:400]

    def _failure(self, cause: object, advice: str) -> InputError:
        return InputError(f"{self.name} at {self.url} failed: {self._without_key(cause)}\n{advice}")

    def _advice(self, error: openai.OpenAIError) -> str:
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            return f"Set {self.key_variable} to a key that this server accepts."
        if isinstance(error, openai.NotFoundError):
            return f"Check {self.option}.name and {self.option}.url. The model may have been retired."
        return "Check the server, then run the command again: the replies so far are cached."


def named_option(text: str, options: Sequence[str]) -> str | None:
    """The option that a reply names first; of two that start there, the longer."""
    places = {}
    for option in options:
        ignore_case = re.IGNORECASE if len(option) > 1 else 0  # "a" is a word, and "A" a program
        if found := re.search(rf"(?<!\w){re.escape(option)}(?!\w)", text, ignore_case):
            places[option] = found.start(), -len(option)
    return min(places, key=places.__getitem__, default=None)
