"""Questions such as "Is there a dog?", answered by GQA's gold graphs, as a file for `data=custom`.

python -m benchmarks.existence_questions DIR questions.csv [--split train]
"""

import csv
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from random import Random

from datamodules.gqa import GQA
from datamodules.splits import Split
from vqa_core.executor import Executor
from vqa_core.executor.matching import RELATED, Matcher
from vqa_core.scene import Scene

PRESENT_PER_PHOTO = 1
ABSENT_PER_PHOTO = 4
"""Most things that can be asked about are absent, and to claim one of those is the worse mistake."""


def absent_names(scene: Scene, names: Sequence[str], matcher: Matcher) -> list[str]:
    """Returns those of the names that nothing in the graph is like."""

    def is_like(name: str, label: str) -> bool:
        return max(matcher.name(name, label), matcher.name(label, name)) >= RELATED

    return [name for name in names if not any(is_like(name, label) for label in set(scene.names()))]


def write(root: Path, file: Path, split_name: str) -> None:
    split = Split(GQA(root), split_name)
    matcher = Executor().matcher
    lemmas = {key: sorted(set(map(matcher.lexicon.lemma, split.graphs[key].names()))) for key in split.image_ids}
    names = sorted({name for each in lemmas.values() for name in each})
    rng = Random(0)
    rows = [("image", "question", "answer")]
    for key, present in lemmas.items():
        photo = str(split.photos[key][0].resolve())
        absent = absent_names(split.graphs[key], names, matcher)
        for answer, pool, most in (("yes", present, PRESENT_PER_PHOTO), ("no", absent, ABSENT_PER_PHOTO)):
            rows += [(photo, f"Is there a {name}?", answer) for name in rng.sample(pool, min(most, len(pool)))]
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("file", type=Path)
    parser.add_argument("--split", default="train")
    given = parser.parse_args()
    write(given.folder, given.file, given.split)
