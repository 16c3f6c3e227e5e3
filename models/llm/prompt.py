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
    """`examples` are pairs of a request and its reply."""

    instruction: str
    examples: tuple[tuple[str, str], ...]
    request: str

    def text(self) -> str:
        """For a completion model."""
        return "\n\n".join([self.instruction, *(_joined(*example) for example in self.examples), self.request])

    def text_with(self, reply: str) -> str:
        """With a reply, and the first word of the request that would come next."""
        return f"{_joined(self.text(), reply)}\n\n{self.request.split()[0].rstrip(':')}"

    def messages(self) -> list[dict[str, str]]:
        """For a chat model. Not all of them take a system message, so the instruction opens the first turn."""
        turns = [text.strip() for example in (*self.examples, (self.request,)) for text in example]
        turns[0] = f"{self.instruction}\n\n{turns[0]}"
        return [{"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(turns)]


def _joined(request: str, reply: str) -> str:
    return request + reply if request.endswith("\n") else f"{request} {reply}"


class Template(NamedTuple):
    """`request` and `reply` are filled from an example's fields."""

    instruction: str = ""
    request: str = ""
    reply: str = ""
    examples: Sequence[Example] = ()

    def fill(self, examples: Sequence[Example] | None = None, **fields: str) -> Prompt:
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
    """No question is ever its own example."""
    words = re.findall(r"\w+", question.lower())
    return [example for example in examples if re.findall(r"\w+", example["question"].lower()) != words]


def first_line(reply: str) -> str:
    return next(iter(reply.strip().splitlines()), "").strip()
