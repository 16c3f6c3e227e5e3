"""Questions about a toy picture, in all 12 families of operations.

Programs are written as GQA writes them, leaks included, so the readers have real work to do.
Answers come from the things themselves, never from the executor.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import permutations

from datamodules.toy.world import ATTRIBUTES, NAMES, Thing, edges
from vqa_core.geometry import LEFT_OF, RIGHT_OF

Steps = list[tuple[str, str]]
YES_NO, SIDES = ("yes", "no"), ("left", "right")


@dataclass
class Draft:
    text: str
    steps: Steps
    answer: str
    valid: Sequence[str]
    structural: str
    semantic: str
    group: str | None = None


def _yes_no(text: str, steps: Steps, truth: bool, structural: str, semantic: str) -> Draft:
    return Draft(text, steps, "yes" if truth else "no", YES_NO, structural, semantic)


class Asker:
    """Each template returns a question, or None when the picture has nothing to ask it about."""

    def __init__(self, things: list[Thing], rng: random.Random) -> None:
        self.things, self.rng, self.edges = things, rng, edges(things)
        self.names = [thing.name for thing in things]

    def ask(self, count: int) -> list[Draft]:
        templates: list[Callable[[], Draft | None]] = [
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
        drafts: dict[str, Draft] = {}
        while len(drafts) < count:
            if draft := self.rng.choice(templates)():
                drafts[draft.text] = draft
        return list(drafts.values())

    def _refer(self, thing: Thing) -> tuple[str, Steps]:
        """A phrase and the steps that single a thing out."""
        steps = [("select", f"{thing.name} ({thing.id})")]
        if self.names.count(thing.name) == 1:
            return f"the {thing.name}", steps
        color = thing.attributes["color"]
        return f"the {color} {thing.name}", [*steps, ("filter color", color)]

    def _subject(self) -> tuple[Thing, str, Steps, list[str]]:
        """A thing, how to refer to it, and the attribute types that the reference does not give away."""
        thing = self.rng.choice(self.things)
        phrase, steps = self._refer(thing)
        return thing, phrase, steps, [kind for kind in ATTRIBUTES if kind != "color" or len(steps) == 1]

    def _other_value(self, thing: Thing, kind: str) -> str:
        return self.rng.choice([value for value in ATTRIBUTES[kind] if value != thing.attributes[kind]])

    def _claim(self, thing: Thing, kind: str, prob: float) -> tuple[str, bool]:
        is_true = self.rng.random() < prob
        return thing.attributes[kind] if is_true else self._other_value(thing, kind), is_true

    def _look_for(self, prob: float) -> tuple[str, Steps, bool]:
        if self.rng.random() < prob:
            thing = self.rng.choice(self.things)
            return thing.name, [("select", f"{thing.name} ({thing.id})"), ("exist", "?")], True
        name = self.rng.choice([name for name in NAMES if name not in self.names])
        return name, [("select", f"{name} (-)"), ("exist", "?")], False

    def _unique_pairs(self) -> list[tuple[Thing, Thing]]:
        return list(permutations([thing for thing in self.things if self.names.count(thing.name) == 1], 2))

    def query_attribute(self) -> Draft:
        thing, phrase, steps, kinds = self._subject()
        kind = self.rng.choice(kinds)
        text = self.rng.choice([f"What {kind} is {phrase}?", f"What is the {kind} of {phrase}?"])
        return Draft(text, [*steps, ("query", kind)], thing.attributes[kind], ATTRIBUTES[kind], "query", "attr", kind)

    def query_name(self) -> Draft | None:
        thing = self.rng.choice(self.things)
        color = thing.attributes["color"]
        if sum(other.attributes["color"] == color for other in self.things) > 1:
            return None
        steps = [("select", f"object ({thing.id})"), ("filter color", color), ("query", "name")]
        return Draft(f"What is the {color} object?", steps, thing.name, NAMES, "query", "cat", "object")

    def query_side(self) -> Draft | None:
        thing, phrase, steps, _ = self._subject()
        if thing.column == 1:
            return None
        text = f"On which side of the picture is {phrase}?"
        return Draft(text, [*steps, ("query", "hposition")], SIDES[thing.column // 2], SIDES, "query", "attr")

    def query_neighbour(self) -> Draft | None:
        if not self.edges:
            return None
        thing, relation, anchor = self.rng.choice(self.edges)
        phrase, steps = self._refer(anchor)
        steps += [("relate", f"_,{relation},s ({thing.id})"), ("query", "name")]
        return Draft(f"What is {relation} {phrase}?", steps, thing.name, NAMES, "query", "rel", "object")

    def verify_attribute(self) -> Draft:
        thing, phrase, steps, kinds = self._subject()
        kind = self.rng.choice(kinds)
        value, truth = self._claim(thing, kind, 0.5)
        return _yes_no(f"Is {phrase} {value}?", [*steps, (f"verify {kind}", value)], truth, "verify", "attr")

    def verify_both(self) -> Draft:
        thing, phrase, steps, kinds = self._subject()
        kinds = self.rng.sample(kinds, 2)
        values, truths = zip(*(self._claim(thing, kind, 0.7) for kind in kinds), strict=True)
        steps += [(f"verify {kind}", f"{value} ") for kind, value in zip(kinds, values, strict=True)]
        return _yes_no(f"Is {phrase} {' and '.join(values)}?", [*steps, ("and", "")], all(truths), "logical", "attr")

    def verify_relation(self) -> Draft | None:
        unique = self._unique_pairs()
        if not (found := [edge for edge in self.edges if (edge[0], edge[2]) in unique]):
            return None
        thing, relation, anchor = self.rng.choice(found)
        asked = self.rng.choice([LEFT_OF, RIGHT_OF])
        phrase, steps = self._refer(thing)
        steps.append(("verify rel", f"{anchor.name},{asked},o ({anchor.id if asked == relation else '-'})"))
        return _yes_no(f"Is {phrase} {asked} the {anchor.name}?", steps, asked == relation, "verify", "rel")

    def choose_attribute(self) -> Draft:
        thing, phrase, steps, kinds = self._subject()
        kind = self.rng.choice(kinds)
        options = [thing.attributes[kind], self._other_value(thing, kind)]
        text = f"Is {phrase} {' or '.join(self.rng.sample(options, 2))}?"
        steps.append((f"choose {kind}", "|".join(options)))
        return Draft(text, steps, options[0], ATTRIBUTES[kind], "choose", "attr", kind)

    def exist(self) -> Draft:
        name, steps, truth = self._look_for(0.5)
        text = self.rng.choice([f"Is there a {name}?", f"Do you see a {name} in the picture?"])
        return _yes_no(text, steps, truth, "verify", "obj")

    def exist_either(self) -> Draft | None:
        names, steps, truths = zip(*(self._look_for(0.3) for _ in range(2)), strict=True)
        if names[0] == names[1]:
            return None
        text = f"Is there a {names[0]} or a {names[1]}?"
        return _yes_no(text, [*steps[0], *steps[1], ("or", "")], any(truths), "logical", "obj")

    def compare(self) -> Draft | None:
        kind, family = self.rng.choice(["color", "material"]), self.rng.choice(["same", "different"])
        alike = self.rng.random() < 0.5
        pairs = [(a, b) for a, b in self._unique_pairs() if (a.attributes[kind] == b.attributes[kind]) == alike]
        if not pairs:
            return None
        a, b = self.rng.choice(pairs)
        text = f"Do the {a.name} and the {b.name} have {'the' if family == 'same' else 'a'} {family} {kind}?"
        steps = [*self._refer(a)[1], *self._refer(b)[1], (f"{family} {kind}", "")]
        return _yes_no(text, steps, alike == (family == "same"), "compare", "attr")

    def common(self) -> Draft | None:
        kinds = ("color", "material")
        shared = {
            pair: [k for k in kinds if pair[0].attributes[k] == pair[1].attributes[k]] for pair in self._unique_pairs()
        }
        if not (pairs := [pair for pair, found in shared.items() if len(found) == 1]):
            return None
        a, b = self.rng.choice(pairs)
        text = f"What do the {a.name} and the {b.name} have in common?"
        steps = [*self._refer(a)[1], *self._refer(b)[1], ("common", "")]
        return Draft(text, steps, shared[a, b][0], kinds, "compare", "attr")
