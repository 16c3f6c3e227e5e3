"""Made-up scene graphs, and questions about them, with the sizes and the mix of programs that GQA has.

Answers are taken from the graph, not from the executor.
"""

import random
from itertools import accumulate
from typing import NamedTuple

from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.scene import Scene, SceneObject, add_left_and_right

LEXICON = Lexicon(built_in_entries())
OBJECTS, SUBJECTS, RELATIONS = 17, 8, 6
"""An average graph's objects, those of them that are asked about, and its relations other than left and right."""
KINDS = ("color", "material")
NAMES = sorted(LEXICON.names - LEXICON.entries["categories"].keys())
random.Random(0).shuffle(NAMES)
_ZIPF = list(accumulate(1 / (rank + 10) for rank in range(len(NAMES))))
_RELATIONS = [word for layout in ("on", "near", "holding", "above") for word in LEXICON.listed("relations", layout)[:8]]
_FORMS = {"relate": 26, "relate_any": 15, "query": 24, "verify": 6, "both": 9, "choose": 8, "check": 6}
_FORMS |= {"either": 4, "same": 2, "place": 1}
"""In per cent, about as in 9,889 questions of GQA."""
Steps = list[tuple[str, str]]


class Draft(NamedTuple):
    text: str
    steps: Steps
    answer: str
    structural_type: str
    objects: tuple[int, ...]


def _value(rng: random.Random, kind: str) -> str:
    return rng.choice(LEXICON.listed("attributes", kind)[:12])


def draw_scene(rng: random.Random) -> Scene:
    """The first `SUBJECTS` objects have a name of their own, a colour and a material. The rest may repeat."""
    names = list(dict.fromkeys(rng.choices(NAMES, cum_weights=_ZIPF, k=3 * OBJECTS)))
    objects: list[SceneObject] = []
    for name in names[:SUBJECTS] + rng.choices(names[SUBJECTS:OBJECTS], k=OBJECTS - SUBJECTS):
        x, y, width, height = (rng.random() for _ in range(4))
        box = (0.9 * x, 0.9 * y, 0.9 * x + (1 - 0.9 * x) * max(width, 0.1), 0.9 * y + (1 - 0.9 * y) * max(height, 0.1))
        attributes = {_value(rng, kind): 1.0 for kind in KINDS if len(objects) < SUBJECTS}
        objects.append(SceneObject(name, box, attributes=attributes))
    for index in range(RELATIONS):
        objects[index].relations[index + 1] = {rng.choice(_RELATIONS): 1.0}
    add_left_and_right(scene := Scene(objects, {"outdoors": 1.0}, size=(640, 480)))
    return scene


def draw_question(scene: Scene, rng: random.Random) -> Draft:
    index, which = rng.randrange(RELATIONS), rng.randrange(len(KINDS))
    thing, other = scene.objects[index : index + 2]
    kind, value, feature = KINDS[which], list(thing.attributes)[which], list(thing.attributes)[1 - which]
    claim, relation = rng.choice([value, _value(rng, kind)]), next(iter(thing.relations[index + 1]))
    phrase, steps = f"the {thing.name}", [("select", f"{thing.name} ({index})")]
    if rng.random() < 0.35:
        phrase, steps = f"the {feature} {thing.name}", [*steps, (f"filter {KINDS[1 - which]}", feature)]

    def draft(text: str, more: Steps, answer: str | bool, structural_type: str) -> Draft:
        answer = answer if isinstance(answer, str) else "yes" if answer else "no"
        return Draft(text, steps + more, answer, structural_type, (index, index + 1))

    match rng.choices(list(_FORMS), list(_FORMS.values()))[0]:
        case "relate" | "relate_any" as form:
            name = next(iter(LEXICON.heads("categories", other.name))) if form == "relate" else "_"
            more = [("relate", f"{name},{relation},o ({index + 1})"), ("query", "name")]
            return draft(
                f"What kind of {name.strip('_') or 'thing'} is {phrase} {relation}?", more, other.name, "query"
            )
        case "query":
            return draft(f"What is the {kind} of {phrase} in this photo?", [("query", kind)], value, "query")
        case "verify":
            return draft(f"Does {phrase} look {claim}?", [(f"verify {kind}", claim)], claim == value, "verify")
        case "both":
            more = [(f"verify {kind}", claim), ("verify", feature), ("and", "")]
            return draft(f"Is {phrase} both {claim} and {feature}?", more, claim == value, "logical")
        case "choose":
            options = f"{value}|{_value(rng, kind)}"
            text = f"Which {kind} is {phrase}, {options.replace('|', ' or ')}?"
            return draft(text, [(f"choose {kind}", options)], value, "choose")
        case "check":
            more = [("verify rel", f"{other.name},{relation},o ({index + 1})")]
            return draft(f"Is {phrase} {relation} the {other.name}?", more, True, "verify")
        case "either":
            more = [("exist", "?"), ("select", f"{(name := rng.choice(NAMES))} (-)"), ("exist", "?"), ("or", "")]
            return draft(f"Do you see either {phrase} or a {name} in the picture?", more, True, "logical")
        case "same":
            more = [("select", other.name), (f"same {kind}", "")]
            text = f"Do {phrase} and the {other.name} have the same {kind}?"
            return draft(text, more, value in other.attributes, "compare")
    return Draft("Is it indoors or outdoors?", [("select", "scene"), ("query", "location")], "outdoors", "query", ())
