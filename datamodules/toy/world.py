"""A few coloured shapes on a three by three grid, and their picture."""

import math
import random
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from vqa_core.geometry import LEFT_OF, RIGHT_OF, gqa_left_edges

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
class Shape:
    """An object in a toy picture. `row` and `column` give its cell of the grid, and `box` is in pixels."""

    id: str
    name: str
    attributes: dict[str, str]
    row: int
    column: int
    box: tuple[int, int, int, int]


def make_things(rng: random.Random, image_id: str) -> list[Shape]:
    """Draws three to five shapes. Two may share a name, but then not a colour."""
    shapes: list[Shape] = []
    for cell in rng.sample(range(9), rng.randint(3, 5)):
        name = rng.choice(NAMES)
        attributes = {kind: rng.choice(values) for kind, values in ATTRIBUTES.items()}
        taken = {shape.attributes["color"] for shape in shapes if shape.name == name}
        attributes["color"] = rng.choice([color for color in PAINTS if color not in taken])
        row, column = divmod(cell, 3)
        x = SIDE // 6 + SIDE // 3 * column + rng.randint(-4, 4)
        y = SIDE // 6 + SIDE // 3 * row + rng.randint(-4, 4)
        radius = _RADII[attributes["size"]]
        box = (x - radius, y - radius, x + radius, y + radius)
        shapes.append(Shape(f"{image_id}{len(shapes)}", name, attributes, row, column, box))
    return shapes


def edges(shapes: list[Shape]) -> list[tuple[Shape, str, Shape]]:
    """Returns each subject, relation and object that GQA's rule for left and right gives."""
    boxes = np.array([shape.box for shape in shapes]) / SIDE
    pairs = [(shapes[a], shapes[b]) for a, b in np.argwhere(gqa_left_edges(boxes))]
    return [(a, LEFT_OF, b) for a, b in pairs] + [(b, RIGHT_OF, a) for a, b in pairs]


def stacks(shapes: list[Shape]) -> list[tuple[Shape, str, Shape]]:
    """Returns the edges `above` and `below`, which no rule gives, for the scene parser to learn."""
    pairs = [(a, b) for a in shapes for b in shapes if (a.row + 1, a.column) == (b.row, b.column)]
    return [(a, "above", b) for a, b in pairs] + [(b, "below", a) for a, b in pairs]


def _silhouette(name: str, side: int) -> Image.Image:
    """Returns a square mask with the outline of a shape."""
    mask = Image.new("L", (side, side))
    pen = ImageDraw.Draw(mask)
    half = side / 2
    third = side / 3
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


def draw(shapes: list[Shape], rng: random.Random) -> Image.Image:
    """Paints the shapes on a light ground. Wood has a dark grain, and metal a sheen."""
    picture = Image.new("RGB", (SIDE, SIDE), tuple(rng.randint(222, 238) for _ in range(3)))
    for shape in shapes:
        side = shape.box[2] - shape.box[0]
        y, x = np.indices((side, side))[..., None] / side
        paint = np.array(PAINTS[shape.attributes["color"]])
        if shape.attributes["material"] == "wood":
            surface = paint * np.where((y * 3) % 1 < 0.4, 0.6, 0.95)
        else:
            surface = paint + (255 - paint) * 0.6 * np.exp(-(((x + y - 0.85) * 5) ** 2))
        picture.paste(Image.fromarray(surface.astype(np.uint8)), shape.box, _silhouette(shape.name, side))
    return picture
