"""A model behind an OpenAI-compatible server, whatever dialect that speaks."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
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

type Json = dict[str, Any]
"""An object in a request or a reply."""
type ServerPrompt = str | Sequence[Mapping[str, object]]
"""A text to continue, or a list of chat messages."""


class _IdentityChanged(Exception):
    """The server has refused a field on which its replies depend, so they belong under another key of the cache."""


class Completion(NamedTuple):
    """A server's reply. With a `fault`, the text is not a whole one.

    `first_tokens` are the likeliest candidates for its first token, with their log-probabilities.
    """

    text: str = ""
    fault: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    first_tokens: tuple[tuple[str, float], ...] = ()

    @property
    def has_text(self) -> bool:
        """Whether the server did reply, even if it was cut off."""
        return self.fault in ("", CUT_OFF)


class Server:
    """A client for the model `name` at `url`.

    The key is read from the environment variable `key_variable`, so it is in no config, log or run folder.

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
        extra: Json | None = None,
    ) -> None:
        address = urlsplit(url)
        if address.username or address.query or address.scheme not in ("http", "https"):
            raise InputError(
                f"{option}.url must be a plain address, as http://localhost:8000/v1. Put a key in {key_variable}."
            )
        self.option = option
        self.name = str(name)
        self.url = url
        self.concurrency = max(concurrency, 1)
        self.key_variable = key_variable
        self.thinking_tokens = thinking_tokens
        self.extra = extra or {}
        self._key = os.environ.get(key_variable, "").strip()
        self.client = openai.OpenAI(base_url=url, api_key=self._key or "none", max_retries=retries, timeout=timeout)
        self.dialect = Dialect(self.name)
        self._identity_in_use = self.identity()
        self._thinks = False
        self._has_replied = False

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

    def map[A, R](self, ask: Callable[[A], R], requests: Sequence[A]) -> Iterator[R]:
        """Calls `ask` on `concurrency` requests at a time, and yields the results in order.

        The threads are daemons, so a hung server does not hold up an exit.
        """
        alone = 0 if self._has_replied else 1  # the first request finds out what the server takes
        with ThreadPool(self.concurrency) as pool:
            try:
                yield from pool.imap(ask, requests[:alone])
                yield from pool.imap(ask, requests[alone:])
            except openai.OpenAIError as error:
                raise self._failure(error, self._advice(error)) from None

    def complete(self, prompt: ServerPrompt, trivial: ServerPrompt, max_tokens: int, **optional: object) -> Completion:
        """Returns the server's reply to a prompt. `optional` are the fields that it may refuse.

        Until one reply has had text, a fault is checked with the `trivial` prompt. If that fails too, the run stops.
        """
        if not isinstance(prompt, str):
            optional |= _NO_THINKING
        had_replied = self._has_replied
        completion = self._with_budget(prompt, max_tokens, optional)
        if completion.has_text or had_replied or self._with_budget(trivial, max_tokens, optional).has_text:
            self._has_replied = True
            return completion

        plain = {key: value for key, value in optional.items() if key in ("temperature", "stop")}
        if not self._with_budget(trivial, max_tokens, plain).has_text:
            raise self._failure(completion.fault, f"Check {self.option}.name and the options beside it.")
        self.dialect.leave_out(optional.keys() - plain.keys())  # it refused one of them, and did not say which
        return self._with_budget(prompt, max_tokens, plain)

    def _with_budget(self, prompt: ServerPrompt, max_tokens: int, optional: Json) -> Completion:
        """Sends a prompt, with more tokens if the model thinks. If only this reply shows that, it asks again."""
        had_budget = self._thinks
        completion = self._send(prompt, max_tokens + (self.thinking_tokens if had_budget else 0), optional)
        if completion.fault and self._thinks and not had_budget:
            return self._with_budget(prompt, max_tokens, optional)
        return completion

    def _send(self, prompt: ServerPrompt, max_tokens: int, optional: Json) -> Completion:
        """Sends one request, and sends it again without any field that the server refuses."""
        fields = self.dialect.translate(optional | {"max_tokens": max_tokens})
        if self.identity() != self._identity_in_use:
            raise _IdentityChanged
        try:
            reply = self._post(prompt, fields)
        except _REJECTED as error:
            message = error.response.text
            own_fields = {name: value for name, value in fields.items() if name not in self.extra}
            if self.dialect.learn(own_fields, message):
                return self._send(prompt, max_tokens, optional)
            if isinstance(error, openai.PermissionDeniedError):
                raise
            return Completion(fault=f"the server refused the request: {self._without_key(message)}")
        self.dialect.accept(fields)
        try:
            return self._read(reply)
        except (AttributeError, LookupError, TypeError):
            return Completion(fault="the server's reply holds no completion")

    def _post(self, prompt: ServerPrompt, fields: Json) -> Any:
        """Returns whatever JSON the prompt's endpoint replies with. Fields that are None are not sent."""
        is_chat = not isinstance(prompt, str)
        path = "/chat/completions" if is_chat else "/completions"
        prompt_field = "messages" if is_chat else "prompt"
        body = {"model": self.name, prompt_field: prompt, **fields, **self.extra}
        given = {name: value for name, value in body.items() if value is not None}
        return self.client.post(path, cast_to=object, body=given)

    def _read(self, reply: Json) -> Completion:
        """Extracts the completion from a reply, and notes whether the model has thought."""
        choice = reply["choices"][0]
        usage = reply.get("usage") or {}
        message = choice.get("message") or {}
        ending = choice.get("finish_reason")
        content = _content(choice)
        text = after_thinking(content)
        has_thought = has_thinking(content) or _reports_thinking(message, usage)

        fault = ""
        if message.get("refusal") or ending == "content_filter":
            text = ""
            fault = f"the model refused: {message.get('refusal') or 'the content filter stopped it'}"
        elif not text.strip() and (has_thought or ending == "length"):
            has_thought = True
            fault = f"the budget of tokens went on thinking; raise {self.option}.thinking_tokens"
        elif not text.strip():
            fault = "the reply is empty"
        elif ending == "length":
            fault = CUT_OFF

        if has_thought:
            self._thinks = True
        return Completion(
            text,
            fault,
            prompt_tokens=usage.get("prompt_tokens") or 0,
            completion_tokens=usage.get("completion_tokens") or 0,
            first_tokens=() if has_thought else _first_tokens(choice),
        )

    def _without_key(self, cause: object) -> str:
        """Returns the start of an error's text, with the API key hidden."""
        text = str(cause)
        if self._key:
            text = text.replace(self._key, "[key]")
        return text[:400]

    def _failure(self, cause: object, advice: str) -> InputError:
        """Returns the error that stops a run."""
        return InputError(f"{self.name} at {self.url} failed: {self._without_key(cause)}\n{advice}")

    def _advice(self, error: openai.OpenAIError) -> str:
        """Returns what the user can do about an error."""
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            return f"Set {self.key_variable} to a key that this server accepts."
        if isinstance(error, openai.NotFoundError):
            return f"Check {self.option}.name and {self.option}.url. The model may have been retired."
        return "Check the server, then run the command again: the replies so far are cached."


def _content(choice: Json) -> str:
    """Returns the text of a reply's choice, from either endpoint."""
    message = choice.get("message") or {}
    content = message.get("content") or choice.get("text") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part.get("type") == "text")
    return content


def _reports_thinking(message: Json, usage: Json) -> bool:
    """Tells whether the server reports thinking that it has kept out of the text."""
    details = usage.get("completion_tokens_details") or {}
    return bool(details.get("reasoning_tokens") or message.get("reasoning") or message.get("reasoning_content"))


def _first_tokens(choice: Json) -> tuple[tuple[str, float], ...]:
    """Returns the likeliest first tokens with their log-probabilities, or none if the server gave none."""
    tokens = (choice.get("logprobs") or {}).get("content")
    if not tokens:
        return ()
    return tuple((each["token"], each["logprob"]) for each in tokens[0].get("top_logprobs") or ())


def named_option(text: str, options: Sequence[str]) -> str | None:
    """Returns the option that a reply names first, if any. Of two that start at the same place, the longer wins."""
    places = {}
    for option in options:
        flags = re.IGNORECASE if len(option) > 1 else re.NOFLAG  # "a" is a word, and "A" a program
        found = re.search(rf"(?<!\w){re.escape(option)}(?!\w)", text, flags)
        if found:
            places[option] = found.start(), -len(option)
    return min(places, key=lambda option: places[option], default=None)
