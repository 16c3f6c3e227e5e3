"""Questions about a toy picture, in all 12 families of operations.

Programs are written as GQA writes them, leaks included, so the readers have real work to do.
Answers come from the shapes themselves, never from the executor.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

from datamodules.toy.world import ATTRIBUTES, NAMES, Shape, edges
from vqa_core.geometry import LEFT_OF, RIGHT_OF
from vqa_core.language.short_answers import YES_NO

Steps = list[tuple[str, str]]
SIDES = ("left", "right")


@dataclass
class QuestionDraft:
    """A question before it is written in GQA's format. `valid` are its possible answers, and the rest its types."""

    text: str
    steps: Steps
    answer: str
    valid: Sequence[str]
    structural: str
    semantic: str
    group: str | None = None


def _yes_no(text: str, steps: Steps, truth: bool, structural: str, semantic: str) -> QuestionDraft:
    return QuestionDraft(text, steps, "yes" if truth else "no", YES_NO, structural, semantic)


class QuestionWriter:
    """Writes questions about one picture. Each template returns one, or None if it has nothing to ask about."""

    def __init__(self, shapes: list[Shape], rng: random.Random) -> None:
        self.shapes = shapes
        self.rng = rng
        self.edges = edges(shapes)
        self.names = [shape.name for shape in shapes]

    def ask(self, count: int) -> list[QuestionDraft]:
        """Returns `count` different questions, from templates that are drawn at random."""
        templates: list[Callable[[], QuestionDraft | None]] = [
            self.query_attribute,
            self.query_name,
            self.query_side,
            self.query_neighbour,
            self.verify_attribute,
            self.verify_both,
            self.verify_relation,
            self.choose_attribute,
            self.exist,
            self.exist_either,
            self.compare,
            self.common,
        ]
        drafts: dict[str, QuestionDraft] = {}
        while len(drafts) < count:
            template = self.rng.choice(templates)
            draft = template()
            if draft:
                drafts[draft.text] = draft
        return list(drafts.values())

    def _refer(self, shape: Shape) -> tuple[str, Steps]:
        """Returns a phrase and the steps that single a shape out."""
        steps = [("select", f"{shape.name} ({shape.id})")]
        if self.names.count(shape.name) == 1:
            return f"the {shape.name}", steps
        color = shape.attributes["color"]
        return f"the {color} {shape.name}", [*steps, ("filter color", color)]

    def _subject(self) -> tuple[Shape, str, Steps, list[str]]:
        """Draws a shape. Returns it, its phrase, its steps, and the attribute types that those do not give away."""
        shape = self.rng.choice(self.shapes)
        phrase, steps = self._refer(shape)
        return shape, phrase, steps, [kind for kind in ATTRIBUTES if kind != "color" or len(steps) == 1]

    def _other_value(self, shape: Shape, kind: str) -> str:
        return self.rng.choice([value for value in ATTRIBUTES[kind] if value != shape.attributes[kind]])

    def _claim(self, shape: Shape, kind: str, probability: float) -> tuple[str, bool]:
        """Returns a value of one type, which is the shape's own with this probability, and whether it is."""
        is_true = self.rng.random() < probability
        return shape.attributes[kind] if is_true else self._other_value(shape, kind), is_true

    def _look_for(self, probability: float) -> tuple[str, Steps, bool]:
        """Returns a name, which is in the picture with this probability, the steps that seek it, and whether it is."""
        if self.rng.random() < probability:
            shape = self.rng.choice(self.shapes)
            return shape.name, [("select", f"{shape.name} ({shape.id})"), ("exist", "?")], True
        name = self.rng.choice([name for name in NAMES if name not in self.names])
        return name, [("select", f"{name} (-)"), ("exist", "?")], False

    def _unique_pairs(self) -> list[tuple[Shape, Shape]]:
        """Returns the ordered pairs of shapes that their names alone single out."""
        return list(permutations([shape for shape in self.shapes if self.names.count(shape.name) == 1], 2))

    def query_attribute(self) -> QuestionDraft:
        shape, phrase, steps, kinds = self._subject()
        kind = self.rng.choice(kinds)
        text = self.rng.choice([f"What {kind} is {phrase}?", f"What is the {kind} of {phrase}?"])
        return QuestionDraft(
            text, [*steps, ("query", kind)], shape.attributes[kind], ATTRIBUTES[kind], "query", "attr", kind
        )

    def query_name(self) -> QuestionDraft | None:
        shape = self.rng.choice(self.shapes)
        color = shape.attributes["color"]
        if any(other.attributes["color"] == color for other in self.shapes if other is not shape):
            return None
        steps = [("select", f"object ({shape.id})"), ("filter color", color), ("query", "name")]
        return QuestionDraft(f"What is the {color} object?", steps, shape.name, NAMES, "query", "cat", "object")

    def query_side(self) -> QuestionDraft | None:
        shape, phrase, steps, _ = self._subject()
        if shape.column == 1:
            return None
        text = f"On which side of the picture is {phrase}?"
        return QuestionDraft(text, [*steps, ("query", "hposition")], SIDES[shape.column // 2], SIDES, "query", "attr")

    def query_neighbour(self) -> QuestionDraft | None:
        if not self.edges:
            return None
        shape, relation, anchor = self.rng.choice(self.edges)
        phrase, steps = self._refer(anchor)
        steps += [("relate", f"_,{relation},s ({shape.id})"), ("query", "name")]
        return QuestionDraft(f"What is {relation} {phrase}?", steps, shape.name, NAMES, "query", "rel", "object")

    def verify_attribute(self) -> QuestionDraft:
        shape, phrase, steps, kinds = self._subject()
        kind = self.rng.choice(kinds)
        value, truth = self._claim(shape, kind, 0.5)
        return _yes_no(f"Is {phrase} {value}?", [*steps, (f"verify {kind}", value)], truth, "verify", "attr")

    def verify_both(self) -> QuestionDraft:
        shape, phrase, steps, kinds = self._subject()
        kinds = self.rng.sample(kinds, 2)
        values, truths = zip(*(self._claim(shape, kind, 0.7) for kind in kinds), strict=True)
        steps += [(f"verify {kind}", f"{value} ") for kind, value in zip(kinds, values, strict=True)]
        return _yes_no(f"Is {phrase} {' and '.join(values)}?", [*steps, ("and", "")], all(truths), "logical", "attr")

    def verify_relation(self) -> QuestionDraft | None:
        unique = self._unique_pairs()
        found = [edge for edge in self.edges if (edge[0], edge[2]) in unique]
        if not found:
            return None
        shape, relation, anchor = self.rng.choice(found)
        asked = self.rng.choice([LEFT_OF, RIGHT_OF])
        phrase, steps = self._refer(shape)
        steps.append(("verify rel", f"{anchor.name},{asked},o ({anchor.id if asked == relation else '-'})"))
        return _yes_no(f"Is {phrase} {asked} the {anchor.name}?", steps, asked == relation, "verify", "rel")

    def choose_attribute(self) -> QuestionDraft:
        shape, phrase, steps, kinds = self._subject()
        kind = self.rng.choice(kinds)
        options = [shape.attributes[kind], self._other_value(shape, kind)]
        text = f"Is {phrase} {' or '.join(self.rng.sample(options, 2))}?"
        steps.append((f"choose {kind}", "|".join(options)))
        return QuestionDraft(text, steps, options[0], ATTRIBUTES[kind], "choose", "attr", kind)

    def exist(self) -> QuestionDraft:
        name, steps, truth = self._look_for(0.5)
        text = self.rng.choice([f"Is there a {name}?", f"Do you see a {name} in the picture?"])
        return _yes_no(text, steps, truth, "verify", "obj")

    def exist_either(self) -> QuestionDraft | None:
        names, steps, truths = zip(*(self._look_for(0.3) for _ in range(2)), strict=True)
        if names[0] == names[1]:
            return None
        text = f"Is there a {names[0]} or a {names[1]}?"
        return _yes_no(text, [*steps[0], *steps[1], ("or", "")], any(truths), "logical", "obj")

    def compare(self) -> QuestionDraft | None:
        kind = self.rng.choice(["color", "material"])
        family = self.rng.choice(["same", "different"])
        alike = self.rng.random() < 0.5
        pairs = [(a, b) for a, b in self._unique_pairs() if (a.attributes[kind] == b.attributes[kind]) == alike]
        if not pairs:
            return None
        a, b = self.rng.choice(pairs)
        text = f"Do the {a.name} and the {b.name} have {'the' if family == 'same' else 'a'} {family} {kind}?"
        steps = [*self._refer(a)[1], *self._refer(b)[1], (f"{family} {kind}", "")]
        return _yes_no(text, steps, alike == (family == "same"), "compare", "attr")

    def common(self) -> QuestionDraft | None:
        kinds = ("color", "material")
        shared = {
            (a, b): [kind for kind in kinds if a.attributes[kind] == b.attributes[kind]]
            for a, b in self._unique_pairs()
        }
        pairs = [pair for pair, found in shared.items() if len(found) == 1]
        if not pairs:
            return None
        a, b = self.rng.choice(pairs)
        text = f"What do the {a.name} and the {b.name} have in common?"
        steps = [*self._refer(a)[1], *self._refer(b)[1], ("common", "")]
        return QuestionDraft(text, steps, shared[a, b][0], kinds, "compare", "attr")
