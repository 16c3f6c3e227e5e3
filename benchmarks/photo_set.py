"""Questions about photos, made up or from a GQA folder, and how far two sides agree on them."""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.photo_questions import draw_questions
from benchmarks.timing import HAS_BF16
from datamodules.toy.world import draw, make_things
from vqa_core.language.short_answers import to_answer
from vqa_core.question import Sample

LEAST_AGREEMENT = 0.85 if HAS_BF16 else 0.95
"""Many made-up questions have no answer in their picture, so rounding decides them."""


def make_samples(folder: Path, photos: int, each: int, seed: int, root: str | None = None) -> list[Sample]:
    """With `each` questions a photo. Those of a GQA folder come from its train split, and have their answers."""
    rng, samples = random.Random(seed), []
    if root:
        about = defaultdict(list)
        for key, row in json.loads(Path(root, "train_balanced_questions.json").read_bytes()).items():
            path = Path(root, "images", f"{row['imageId']}.jpg").resolve()
            about[path].append(Sample(key, path.stem, row["question"], photos=(path,), answer=row["answer"]))
        return [sample for path in rng.sample(sorted(about), min(photos, len(about))) for sample in about[path][:each]]
    for number in range(photos):
        draw(make_things(rng, ""), rng).resize((640, 480)).save(path := folder / f"{number}.jpg")
        texts = draw_questions(rng, each)
        samples += [Sample(f"{number}-{place}", path.stem, text, photos=(path,)) for place, text in enumerate(texts)]
    return samples


def write_table(path: Path, samples: list[Sample]) -> str:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "image", "question"), *((s.id, s.photos[0], s.text) for s in samples)])
    return str(path)


def described(samples: list[Sample]) -> str:
    photos = len({sample.image_id for sample in samples})
    return f"{len(samples):,} question{'s' * (len(samples) > 1)} on {photos} photo{'s' * (photos > 1)}"


def _short(answer: str | None) -> str:
    return to_answer((answer or "").strip(" .") or "none")


def agreement(
    samples: list[Sample], ours: Mapping[str, Any], theirs: Mapping[str, Any], is_random: bool
) -> dict[str, float]:
    """From each side's answers by id. Where the questions have answers, it also gives each side's accuracy."""
    same = fmean(_short(ours[sample.id]) == _short(theirs[sample.id]) for sample in samples)
    is_excused = is_random or len(samples) == 1
    assert same >= LEAST_AGREEMENT or is_excused, f"the answers differ: only {same:.0%} are the same"
    figures = {"same_answers": round(same, 3)}
    for name, answers in {"accuracy": ours, "baseline_accuracy": theirs}.items() if samples[0].answer else ():
        figures[name] = round(100 * fmean(_short(answers[sample.id]) == sample.answer for sample in samples), 1)
    return figures
