"""Draws pictures that are sorted by a made-up rule, which no model can know: `python -m benchmarks.sorting_rule DIR`.

A triangle goes north. Any other shape goes east if its colour is warm, and west if it is cool.
"""

import csv
import random
import sys
from pathlib import Path

from PIL import Image, ImageDraw

PICTURES = {"train": 70, "val": 60}
QUESTION = "Which bin does this part go to?"
WARM = ("red", "orange", "gold")
COOL = ("blue", "green", "teal")
SIDES = {"triangle": 3, "square": 4, "disc": 60}
SIZE = 256


def draw_part(path: Path, rng: random.Random) -> str:
    """Draws one shape, of any size, place and angle, and returns its bin."""
    shape = rng.choice(sorted(SIDES))
    colour = rng.choice(WARM + COOL)
    radius = rng.randint(40, 80)
    centre = [rng.randint(radius, SIZE - radius) for _ in "xy"]
    grey = rng.randint(200, 255)
    picture = Image.new("RGB", (SIZE, SIZE), (grey, grey, grey))
    ImageDraw.Draw(picture).regular_polygon((*centre, radius), SIDES[shape], rng.uniform(0, 360), colour)
    picture.save(path)
    if shape == "triangle":
        return "north"
    return "east" if colour in WARM else "west"


def main(folder: Path) -> None:
    rng = random.Random(0)
    (folder / "images").mkdir(parents=True)
    for split, count in PICTURES.items():
        names = [f"images/{split}-{number}.png" for number in range(count)]
        rows = [(name, QUESTION, draw_part(folder / name, rng)) for name in names]
        with (folder / f"{split}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("image", "question", "answer"), *rows])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
