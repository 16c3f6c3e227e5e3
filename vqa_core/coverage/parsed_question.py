"""A question beside its program. Each check takes one, and returns what is wrong or None."""

import re

from vqa_core.coverage.arguments import arguments_of
from vqa_core.coverage.words import WORDS, in_the_words_of, plain_text, stems, stems_meant_by
from vqa_core.language.meaning import Thing
from vqa_core.program import Program


class ParsedQuestion:
    """`question` is as it was written, and `text` is its plain form in the program's own words."""

    def __init__(self, question: str, program: Program) -> None:
        self.question = question
        self.program = program
        self.last = program[-1]
        self.families = {step.family for step in program}
        self.names, self.relations, self.values = arguments_of(program)
        self.text = plain_text(question)
        for phrase in (*self.names, *self.relations, *self.values):
            self.text = in_the_words_of(phrase, self.text)
        self._stems = stems(self.text)

    def says(self, word: str) -> bool:
        """Whether the question has a program's word, in any form, or a wording that implies it."""
        if word == "wearing" and not any(Thing(name).is_worn or name in ("bag", "backpack") for name in self.names):
            return not self._stems.isdisjoint(stems(word))  # "Her umbrella" is not worn.
        implying = WORDS.texts["implied_by"].get(word)
        if implying and re.search(implying, self.text):
            return True
        return not self._stems.isdisjoint(stems_meant_by(word))
