"""Expands the rules of `templates.toml`, which explains their syntax, into a question and its program at once."""

import re
import tomllib
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from random import Random

from datamodules.generated.words import Filling, Words
from vqa_core.language.english import LEXICON
from vqa_core.program import Program, parse_program

TEMPLATES = Path(__file__).with_name("templates.toml")
_SLOT = re.compile(r"\{([\w ]+)(?:\.(\w+))?\}")
_ALTERNATIVES = re.compile(r"\[([^\[\]]*)\]")
_AGREEMENT = re.compile(r"<([^/>]*)/([^>]*)>")
_TEMPLATE = re.compile(r"^([\d.]+) *([^=\n]*)=?(.*)", re.MULTILINE)
PLURAL_RATE = 0.25
CASUAL_RATE = 0.15


class QuestionGenerator:
    """Draws questions from the templates. Each rule has templates, and the running sums of their weights."""

    def __init__(self, rng: Random) -> None:
        data = tomllib.loads(TEMPLATES.read_text())
        self.rng = rng
        self.words = Words(rng, **data["words"])
        self.casual = data["casual"]
        self.rules = {}
        for name, lines in data["rules"].items():
            templates = _TEMPLATE.findall(lines)
            self.rules[name] = templates, list(accumulate(float(weight) for weight, _, _ in templates))

    def question(self) -> tuple[str, Program]:
        """Draws a question with its program."""
        phrase = self.expand("question", self.rng.random() < PLURAL_RATE)
        text = re.sub(r" (?=[,?.]|'s\b|n't)", "", " ".join(phrase["text"].split()))
        text = re.sub(r"\ba (?=[aeiou])", "an ", text)
        text = self._casually(text) if self.rng.random() < CASUAL_RATE else text[0].upper() + text[1:]
        return text, parse_program(phrase["program"])

    def _casually(self, text: str) -> str:
        """Returns a question as typed in a hurry: without its final mark, and with some words in a casual form."""
        words = [self.rng.choice([word, *self.casual.get(word, ())]) for word in text.rstrip("?.").split()]
        return " ".join(words).replace("  ", " ").strip()

    def expand(self, rule: str, plural: bool) -> Filling:
        """Draws one of a rule's templates and fills its slots. A name that is no rule is a method of `Words`."""
        if rule not in self.rules:
            return getattr(self.words, rule)(plural)
        templates, weights = self.rules[rule]
        _, text, program = self.rng.choices(templates, cum_weights=weights)[0]
        while "[" in text:
            text = _ALTERNATIVES.sub(lambda found: self.rng.choice(found[1].split("|")), text)
        agreeing_form = r"\2" if plural else r"\1"
        text = _AGREEMENT.sub(agreeing_form, text)
        program = _AGREEMENT.sub(agreeing_form, program)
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

    def _draw(self, slot: str, plural: bool) -> Filling:
        """Fills a slot such as `plural person`, whose marks may set its number."""
        *marks, rule = slot.split()
        if "plural" in marks or "singular" in marks:
            plural = "plural" in marks
        elif "other" in marks:
            plural = self.rng.random() < PLURAL_RATE
        return self.expand(rule, plural)


def generate(seed: int | str) -> Iterator[tuple[str, Program]]:
    """Yields questions with their programs, without end."""
    generator = QuestionGenerator(Random(seed))
    while True:
        yield generator.question()
