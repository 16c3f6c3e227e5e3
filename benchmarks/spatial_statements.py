"""Plain spatial statements, true or false by the boxes of GQA's gold graphs.

    python -m benchmarks.spatial_statements write DIR statements.csv [--split val]
    python -m benchmarks.spatial_statements contradictions RUN

`write` makes a file for `data=custom`. Each pair of things gets a statement and its opposite. `contradictions` prints
the share of those pairs to which a run said yes twice.
"""

import csv
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from random import Random

from compvqa.runs.records import Records
from datamodules.gqa import GQA
from datamodules.splits import Split
from vqa_core.executor import Executor
from vqa_core.geometry import centre
from vqa_core.scene import Scene, SceneObject

PAIRS_PER_PHOTO = 8
LEAST_OFFSET = 0.15
"""The two centres lie at least this share of the photo's side apart."""
OPPOSITES = (
    (("left of", "right of"), ("to the left of", "to the right of"), ("on the left side of", "on the right side of")),
    (("above", "below"), ("over", "under"), ("higher than", "lower than")),
)
"""For each axis, wordings for a subject with the smaller coordinate, and their opposites."""
_MATCHER = Executor().matcher


def _alone_of_their_name(scene: Scene) -> list[SceneObject]:
    """The objects that `the NAME` can only mean."""
    names = scene.names()
    return [node for node in scene.objects if sum(_MATCHER.name(node.name, name) >= 0.5 for name in names) == 1]


def opposite_statements(scene: Scene, rng: Random) -> Iterator[list[tuple[str, bool]]]:
    """Yields pairs of a statement and its opposite, each with its truth."""
    placed = [
        (subject, target, axis)
        for subject, target in permutations(_alone_of_their_name(scene), 2)
        for axis in (0, 1)
        if abs(centre(subject.box)[axis] - centre(target.box)[axis]) >= LEAST_OFFSET
    ]
    for subject, target, axis in rng.sample(placed, min(PAIRS_PER_PHOTO, len(placed))):
        comes_first = centre(subject.box)[axis] < centre(target.box)[axis]
        verb = "is" if _MATCHER.lexicon.singular(subject.name) == subject.name else "are"
        texts = [f"The {subject.name} {verb} {relation} the {target.name}." for relation in rng.choice(OPPOSITES[axis])]
        yield list(zip(texts, [comes_first, not comes_first], strict=True))


def write(root: Path, file: Path, split_name: str) -> None:
    split = Split(GQA(root), split_name)
    rng = Random(0)
    rows = [("image", "question", "answer", "pair")]
    for key in sorted(split.image_ids):
        photo = str(split.photos[key][0].resolve())
        for number, pair in enumerate(opposite_statements(split.graphs[key], rng)):
            rows += [(photo, text, "yes" if is_true else "no", f"{key}-{number}") for text, is_true in pair]
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)


def contradictions(run: Path) -> float:
    """Returns the percentage of pairs with yes to both statements."""
    answers = defaultdict(list)
    with Records(run) as records:
        for record in records.values():
            answers[(record.columns or {})["pair"]].append(record.answer)
    return 100 * sum(pair == ["yes", "yes"] for pair in answers.values()) / len(answers)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "contradictions"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("file", type=Path, nargs="?", default=Path("statements.csv"))
    parser.add_argument("--split", default="val")
    given = parser.parse_args()
    if given.action == "write":
        write(given.folder, given.file, given.split)
    else:
        print(f"yes to both opposites: {contradictions(given.folder):.1f}% of pairs")
