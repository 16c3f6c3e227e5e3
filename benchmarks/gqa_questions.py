"""Made-up scene graphs, and questions about them, with the sizes and the mix of programs that GQA has."""

import random
from itertools import accumulate
from typing import NamedTuple

from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.scene import Scene, SceneObject, add_left_and_right

LEXICON = Lexicon(built_in_entries())
OBJECTS = 17
SUBJECTS = 8
RELATIONS = 6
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


def _value(rng: random.Random, kind: str) -> str:
    return rng.choice(LEXICON.listed("attributes", kind)[:12])


def draw_scene(rng: random.Random) -> Scene:
    """Draws a graph. Its first `SUBJECTS` objects have a name of their own, a colour and a material."""
    names = list(dict.fromkeys(rng.choices(NAMES, cum_weights=_ZIPF, k=3 * OBJECTS)))
    objects: list[SceneObject] = []
    for name in names[:SUBJECTS] + rng.choices(names[SUBJECTS:OBJECTS], k=OBJECTS - SUBJECTS):
        x, y, width, height = (rng.random() for _ in range(4))
        box = (0.9 * x, 0.9 * y, 0.9 * x + (1 - 0.9 * x) * max(width, 0.1), 0.9 * y + (1 - 0.9 * y) * max(height, 0.1))
        attributes = {_value(rng, kind): 1.0 for kind in KINDS if len(objects) < SUBJECTS}
        objects.append(SceneObject(name, box, attributes=attributes))
    for index in range(RELATIONS):
        objects[index].relations[index + 1] = {rng.choice(_RELATIONS): 1.0}
    scene = Scene(objects, {"outdoors": 1.0}, size=(640, 480))
    add_left_and_right(scene)
    return scene


def draw_question(scene: Scene, rng: random.Random) -> Draft:
    """Draws a question about a graph from `draw_scene`, with its program."""
    index = rng.randrange(RELATIONS)
    thing, other = scene.objects[index : index + 2]
    asked = rng.randrange(len(KINDS))
    kind = KINDS[asked]
    value = list(thing.attributes)[asked]
    feature = list(thing.attributes)[1 - asked]
    claim = rng.choice([value, _value(rng, kind)])
    relation = next(iter(thing.relations[index + 1]))
    phrase = f"the {thing.name}"
    steps = [("select", f"{thing.name} ({index})")]
    if rng.random() < 0.35:
        phrase = f"the {feature} {thing.name}"
        steps.append((f"filter {KINDS[1 - asked]}", feature))

    match rng.choices(list(_FORMS), list(_FORMS.values()))[0]:
        case "relate" | "relate_any" as form:
            name = next(iter(LEXICON.heads("categories", other.name))) if form == "relate" else "_"
            text = f"What kind of {name.strip('_') or 'thing'} is {phrase} {relation}?"
            steps += [("relate", f"{name},{relation},o ({index + 1})"), ("query", "name")]
        case "query":
            text = f"What is the {kind} of {phrase} in this photo?"
            steps += [("query", kind)]
        case "verify":
            text = f"Does {phrase} look {claim}?"
            steps += [(f"verify {kind}", claim)]
        case "both":
            text = f"Is {phrase} both {claim} and {feature}?"
            steps += [(f"verify {kind}", claim), ("verify", feature), ("and", "")]
        case "choose":
            rival = _value(rng, kind)
            text = f"Which {kind} is {phrase}, {value} or {rival}?"
            steps += [(f"choose {kind}", f"{value}|{rival}")]
        case "check":
            text = f"Is {phrase} {relation} the {other.name}?"
            steps += [("verify rel", f"{other.name},{relation},o ({index + 1})")]
        case "either":
            name = rng.choice(NAMES)
            text = f"Do you see either {phrase} or a {name} in the picture?"
            steps += [("exist", "?"), ("select", f"{name} (-)"), ("exist", "?"), ("or", "")]
        case "same":
            text = f"Do {phrase} and the {other.name} have the same {kind}?"
            steps += [("select", other.name), (f"same {kind}", "")]
        case _:
            text = "Is it indoors or outdoors?"
            steps = [("select", "scene"), ("query", "location")]
    return Draft(text, steps)
