"""Expands the rules of `templates.toml`, which explains their syntax, into a question and its program at once."""

import re
import tomllib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from random import Random

from datamodules.generated.words import LEXICON, Phrase, Words
from vqa_core.program import Program, parse_program

TEMPLATES = Path(__file__).with_name("templates.toml")
_SLOT = re.compile(r"\{([\w ]+)(?:\.(\w+))?\}")
_ALTERNATIVES = re.compile(r"\[([^\[\]]*)\]")
_AGREEMENT = re.compile(r"<([^/>]*)/([^>]*)>")
_TEMPLATE = re.compile(r"^([\d.]+) *([^=\n]*)=?(.*)", re.MULTILINE)
PLURAL_RATE, CASUAL_RATE = 0.25, 0.15


class Grammar:
    def __init__(self, rng: Random) -> None:
        data = tomllib.loads(TEMPLATES.read_text())
        self.rng, self.words, self.casual = rng, Words(rng, **data["words"]), data["casual"]
        self.rules = {}
        for name, lines in data["rules"].items():
            templates = _TEMPLATE.findall(lines)
            self.rules[name] = templates, list(accumulate(float(weight) for weight, _, _ in templates))

    def question(self) -> tuple[str, Program]:
        phrase = self.expand("question", self.rng.random() < PLURAL_RATE)
        text = re.sub(r" (?=[,?.]|'s\b|n't)", "", " ".join(phrase["text"].split()))
        text = re.sub(r"\ba (?=[aeiou])", "an ", text)
        text = self._casually(text) if self.rng.random() < CASUAL_RATE else text[0].upper() + text[1:]
        return text, parse_program(phrase["program"])

    def _casually(self, text: str) -> str:
        words = text.rstrip("?.").split()
        return (
            " ".join(self.rng.choice([word, *self.casual.get(word, ())]) for word in words).replace("  ", " ").strip()
        )

    def expand(self, rule: str, plural: bool) -> Phrase:
        if rule not in self.rules:
            return getattr(self.words, rule)(plural)
        templates, weights = self.rules[rule]
        _, text, program = self.rng.choices(templates, cum_weights=weights)[0]
        while "[" in text:
            text = _ALTERNATIVES.sub(lambda found: self.rng.choice(found[1].split("|")), text)
        text, program = (_AGREEMENT.sub(lambda found: found[1 + plural], side) for side in (text, program))
        slots = {slot: self._draw(slot, plural) for slot in dict(_SLOT.findall(text + program))}
        text = _SLOT.sub(lambda found: slots[found[1]][found[2] or "text"], text.strip())
        program = _SLOT.sub(lambda found: slots[found[1]][found[2] or "program"], program.strip())
        name, arrow, rest = program.partition("->")
        name = name.strip()
        return {
            "text": text,
            "program": program,
            "name": name,
            "singular": LEXICON.singular(name),
            "rest": arrow + rest,
        }

    def _draw(self, slot: str, plural: bool) -> Phrase:
        *marks, rule = slot.split()
        if "plural" in marks or "singular" in marks:
            plural = "plural" in marks
        elif "other" in marks:
            plural = self.rng.random() < PLURAL_RATE
        return self.expand(rule, plural)


def generate(seed: int | str) -> Iterator[tuple[str, Program]]:
    """Questions with their programs, without end."""
    grammar = Grammar(Random(seed))
    while True:
        yield grammar.question()
