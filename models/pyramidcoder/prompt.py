"""Few-shot prompts, read from the files in `prompts/`."""

import tomllib
from pathlib import Path

from vqa_core.files import read_text


class Prompt:
    """`shared` is the instruction and the examples, which every request follows."""

    def __init__(self, name: str, **fields: str) -> None:
        content = tomllib.loads(read_text(Path(__file__).with_name("prompts") / f"{name}.toml"))
        self.examples: list[dict[str, str]] = content["examples"]
        self._request: str = content["request"]
        gap = "" if self._request.endswith("\n") else " "
        shots = [self.request(**example) + gap + example["reply"] for example in self.examples]
        self.shared = "\n\n".join([content["instruction"].format(**fields), *shots, ""])

    def request(self, question: str, **fields: str) -> str:
        return self._request.format(question=" ".join(question.split()), **fields)
