"""Questions about photos, made up or from a GQA folder, and how far two sides agree on them."""

import csv
import json
import random
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from benchmarks.agreement import require_equal, share_equal
from benchmarks.photo_questions import draw_questions
from benchmarks.timing import HAS_BF16
from datamodules.toy.world import draw, make_things
from vqa_core.errors import ProgramError
from vqa_core.language.short_answers import to_answer
from vqa_core.question import Sample

LEAST_AGREEMENT = 0.85 if HAS_BF16 else 0.95
"""Many made-up questions have no answer in their picture, so rounding decides them."""
CHECKED_IN_FP32 = 8

type Answers = Mapping[str, str | None]
"""By the question's id."""


def make_samples(folder: Path, photos: int, each: int, seed: int, root: str | None = None) -> list[Sample]:
    """Returns `each` questions on each of that many photos: from a GQA folder, or else made up, on drawn photos."""
    rng = random.Random(seed)
    if root:
        about = _train_questions(Path(root))
        return [sample for path in rng.sample(sorted(about), min(photos, len(about))) for sample in about[path][:each]]
    samples = []
    for number in range(photos):
        path = folder / f"{number}.jpg"
        draw(make_things(rng, ""), rng).resize((640, 480)).save(path)
        texts = draw_questions(rng, each)
        samples += [Sample(f"{number}-{place}", path.stem, text, photos=(path,)) for place, text in enumerate(texts)]
    return samples


def _train_questions(root: Path) -> dict[Path, list[Sample]]:
    """Returns a GQA folder's train questions by photo, with their answers."""
    about = defaultdict(list)
    for key, row in json.loads((root / "train_balanced_questions.json").read_bytes()).items():
        path = (root / "images" / f"{row['imageId']}.jpg").resolve()
        about[path].append(Sample(key, path.stem, row["question"], photos=(path,), answer=row["answer"]))
    return about


def write_table(path: Path, samples: list[Sample]) -> str:
    """Writes the questions as a CSV file, and returns its path."""
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("id", "image", "question"), *((s.id, s.photos[0], s.text) for s in samples)])
    return str(path)


def described(samples: list[Sample]) -> str:
    """Returns words such as "12 questions on 1 photo"."""
    photos = {sample.image_id for sample in samples}
    return f"{_counted(len(samples), 'question')} on {_counted(len(photos), 'photo')}"


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _short(answer: str | None) -> str | None:
    """Returns a script's raw text as our commands would record it. What is empty or too long is no answer."""
    try:
        return to_answer((answer or "").strip(" ."))
    except ProgramError:
        return None


def _in_order(samples: list[Sample], answers: Answers) -> list[str | None]:
    return [_short(answers[sample.id]) for sample in samples]


def agreement(
    samples: list[Sample],
    ours: Answers,
    theirs: Answers,
    is_random: bool,
    answer_in_fp32: Callable[[list[Sample]], tuple[Answers, Answers]],
) -> dict[str, float]:
    """Returns the share of equal answers, and each side's accuracy where answers are known. Fails if too few are equal.

    In bf16, that share says nothing about a handful of questions or about random weights, whose answers are all near
    ties. Both sides then answer a few questions again in fp32, and must agree on every one.
    """
    sides = {"accuracy": _in_order(samples, ours), "baseline_accuracy": _in_order(samples, theirs)}
    assert any(sides["accuracy"]), "there are no answers to compare"
    if HAS_BF16 and (is_random or len(samples) < CHECKED_IN_FP32):
        few = samples[:CHECKED_IN_FP32]
        our_few, their_few = answer_in_fp32(few)
        require_equal("answers in fp32", _in_order(few, our_few), _in_order(few, their_few))
    else:
        require_equal("answers", _in_order(samples, ours), _in_order(samples, theirs), LEAST_AGREEMENT)
    figures = {"same_answers": round(share_equal(*sides.values()), 3)}
    if samples[0].answer:
        expected = [sample.answer for sample in samples]
        figures |= {name: round(100 * share_equal(answers, expected), 1) for name, answers in sides.items()}
    return figures
