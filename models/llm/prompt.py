"""Few-shot prompts, read from TOML files."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from vqa_core.errors import InputError
from vqa_core.io.text import read_text

Example = dict[str, str]


class Prompt(NamedTuple):
    """An instruction, worked examples as pairs of a request and its reply, and the request to reply to."""

    instruction: str
    examples: tuple[tuple[str, str], ...]
    request: str

    def text(self) -> str:
        """Returns the prompt for a completion model."""
        return "\n\n".join([self.instruction, *(_joined(*example) for example in self.examples), self.request])

    def text_with(self, reply: str) -> str:
        """Returns the text with a reply, and the first word of a next request, which shows that the reply is over."""
        return f"{_joined(self.text(), reply)}\n\n{self.request.split()[0].rstrip(':')}"

    def messages(self) -> list[dict[str, str]]:
        """Returns the prompt for a chat model. The instruction opens the first turn, as some take no system message."""
        messages = []
        for request, reply in self.examples:
            messages.append({"role": "user", "content": request.strip()})
            messages.append({"role": "assistant", "content": reply.strip()})
        messages.append({"role": "user", "content": self.request.strip()})
        messages[0]["content"] = f"{self.instruction}\n\n{messages[0]['content']}"
        return messages


def _joined(request: str, reply: str) -> str:
    return request + reply if request.endswith("\n") else f"{request} {reply}"


class Template(NamedTuple):
    """A prompt with `{fields}` to fill. Each example has the fields of `request` and `reply`."""

    instruction: str = ""
    request: str = ""
    reply: str = ""
    examples: Sequence[Example] = ()

    def fill(self, examples: Sequence[Example] | None = None, **fields: str) -> Prompt:
        """Returns the prompt for these fields. `examples` take the place of the template's own."""
        shown = self.examples if examples is None else examples
        pairs = tuple((self.request.format(**example), self.reply.format(**example)) for example in shown)
        return Prompt(self.instruction.format(**fields), pairs, self.request.format(**fields))


def read_template(path: Path) -> Template:
    try:
        content = tomllib.loads(read_text(path))
        msgspec.convert(content.get("examples", []), list[Example])
        return Template(**content)
    except (tomllib.TOMLDecodeError, msgspec.ValidationError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a TOML file of [[examples]]: {error}.") from None


def without(question: str, examples: Sequence[Example]) -> list[Example]:
    """Returns the examples that do not have the question's very words, so that none gives its answer away."""
    words = re.findall(r"\w+", question.lower())
    return [example for example in examples if re.findall(r"\w+", example["question"].lower()) != words]


def first_line(reply: str) -> str:
    return next(iter(reply.strip().splitlines()), "").strip()
