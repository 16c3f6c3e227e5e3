"""A few coloured shapes on a three by three grid, and their picture."""

import math
import random
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from vqa_core.geometry import LEFT_OF, RIGHT_OF, left_of

SIDE = 192
NAMES = ("ball", "box", "cone", "star", "ring", "cross")
PAINTS = {
    "red": (220, 45, 45),
    "green": (40, 165, 70),
    "blue": (45, 90, 225),
    "yellow": (240, 205, 35),
    "purple": (150, 60, 195),
    "orange": (245, 135, 25),
}
ATTRIBUTES = {"color": tuple(PAINTS), "size": ("large", "small"), "material": ("metal", "wood")}
_RADII = {"large": 26, "small": 16}


@dataclass(eq=False)
class Thing:
    id: str
    name: str
    attributes: dict[str, str]
    row: int
    column: int
    box: tuple[int, int, int, int]


def make_things(rng: random.Random, image_id: str) -> list[Thing]:
    """Three to five things. Two may share a name, but then not a colour."""
    things: list[Thing] = []
    for cell in rng.sample(range(9), rng.randint(3, 5)):
        name = rng.choice(NAMES)
        attributes = {kind: rng.choice(values) for kind, values in ATTRIBUTES.items()}
        taken = {thing.attributes["color"] for thing in things if thing.name == name}
        attributes["color"] = rng.choice([color for color in PAINTS if color not in taken])
        x, y = (SIDE // 6 + SIDE // 3 * place + rng.randint(-4, 4) for place in (cell % 3, cell // 3))
        radius = _RADII[attributes["size"]]
        box = (x - radius, y - radius, x + radius, y + radius)
        things.append(Thing(f"{image_id}{len(things)}", name, attributes, cell // 3, cell % 3, box))
    return things


def edges(things: list[Thing]) -> list[tuple[Thing, str, Thing]]:
    """Subject, relation and object, by GQA's rule for left and right."""
    pairs = [(things[a], things[b]) for a, b in np.argwhere(left_of(np.array([t.box for t in things]) / SIDE))]
    return [(a, LEFT_OF, b) for a, b in pairs] + [(b, RIGHT_OF, a) for a, b in pairs]


def stacks(things: list[Thing]) -> list[tuple[Thing, str, Thing]]:
    """Edges that no rule gives, for the scene parser to learn."""
    pairs = [(a, b) for a in things for b in things if (a.row + 1, a.column) == (b.row, b.column)]
    return [(a, "above", b) for a, b in pairs] + [(b, "below", a) for a, b in pairs]


def _silhouette(name: str, side: int) -> Image.Image:
    mask = Image.new("L", (side, side))
    pen, half, third = ImageDraw.Draw(mask), side / 2, side / 3
    match name:
        case "ball":
            pen.ellipse((0, 0, side - 1, side - 1), 255)
        case "ring":
            pen.ellipse((0, 0, side - 1, side - 1), outline=255, width=side // 4)
        case "box":
            pen.rectangle((0, 0, side, side), 255)
        case "cone":
            pen.polygon([(half, 0), (side, side), (0, side)], 255)
        case "cross":
            pen.rectangle((third, 0, 2 * third, side), 255)
            pen.rectangle((0, third, side, 2 * third), 255)
        case "star":
            spokes = [(math.pi * point / 5, half * (0.45 if point % 2 else 1.05)) for point in range(10)]
            pen.polygon([(half + r * math.sin(angle), half * 1.08 - r * math.cos(angle)) for angle, r in spokes], 255)
    return mask


def draw(things: list[Thing], rng: random.Random) -> Image.Image:
    """Wood has a dark grain, and metal a sheen."""
    picture = Image.new("RGB", (SIDE, SIDE), tuple(rng.randint(222, 238) for _ in range(3)))
    for thing in things:
        side = thing.box[2] - thing.box[0]
        y, x = np.indices((side, side))[..., None] / side
        paint = np.array(PAINTS[thing.attributes["color"]])
        if thing.attributes["material"] == "wood":
            surface = paint * np.where((y * 3) % 1 < 0.4, 0.6, 0.95)
        else:
            surface = paint + (255 - paint) * 0.6 * np.exp(-(((x + y - 0.85) * 5) ** 2))
        picture.paste(Image.fromarray(surface.astype(np.uint8)), thing.box, _silhouette(thing.name, side))
    return picture
