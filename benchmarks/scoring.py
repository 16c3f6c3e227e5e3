"""From a submission file to GQA's metrics, against one loop over the JSON files. Our questions are prepared already."""

import gc
import json
import math
import random
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.gqa_set import VAL, generated_set
from benchmarks.timing import Result, clock, median_race
from datamodules.datamodule import DataModule
from datamodules.formats.prediction_files import write_predictions
from datamodules.gqa import GQA
from datamodules.tasks.answering import Answering
from lightning_modules.predictions import Predictions
from vqa_core.question import Sample


def _plain_loop(root: Path, submission: Path) -> dict[str, float]:
    """It has no standard errors and no break-downs."""
    questions, choices = (
        json.loads((root / f"val_{name}.json").read_bytes()) for name in ("balanced_questions", "choices")
    )
    answers = {row["questionId"]: row["prediction"] for row in json.loads(submission.read_bytes())}
    marks: dict[str, list[float]] = defaultdict(list)
    groups: dict[str, tuple[Counter[str], Counter[str]]] = defaultdict(lambda: (Counter(), Counter()))
    for key, question in questions.items():
        marks["accuracy"].append(is_right := answers[key] == question["answer"])
        marks["open" if question["types"]["structural"] == "query" else "binary"].append(is_right)
        marks["validity"].append(answers[key] in choices[key]["valid"])
        marks["plausibility"].append(answers[key] in choices[key]["plausible"])
        if is_right and (entailed := [other for other in question["entailed"] if other != key and other in answers]):
            marks["consistency"].append(fmean(answers[other] == questions[other]["answer"] for other in entailed))
        if group := question["groups"]["global"]:
            groups[group][0][question["answer"]] += 1
            groups[group][1][answers[key]] += 1
    distances = [sum((ours[a] - n) ** 2 / n for a, n in true.items()) for true, ours in groups.values()]
    distribution = fmean(distances, [true.total() for true, _ in groups.values()]) / 100
    return {name: 100 * fmean(values) for name, values in marks.items()} | {"distribution": distribution}


def _ours(root: Path, submission: Path) -> dict[str, Any]:
    task = Answering(data := DataModule(GQA(root)))
    samples = [Sample(question.id, question.image_id, question.text) for question in task.questions.values()]
    return task.metrics.score(Predictions(data, str(submission)).predict_step(samples))


def _submit(root: Path, path: Path, rng: random.Random) -> None:
    questions = Answering(DataModule(GQA(root))).metrics.questions
    write_predictions(path, {key: rng.choice([q.answer or "", "yes", "white"]) for key, q in questions.items()})


def scoring(size: str = "full", seed: int = 0) -> Result:
    with generated_set(*VAL[size], seed, "choices") as root:
        preparing, _ = clock(_submit, root, submission := root.parent / "predictions.json", random.Random(seed))
        gc.freeze()  # as the commands do
        result, (scores, expected) = median_race(lambda: _ours(root, submission), lambda: _plain_loop(root, submission))
    assert all(math.isclose(scores[name], value) for name, value in expected.items()), "the scores differ"
    return result | {
        "input": f"{scores['questions']:,} predictions",
        "baseline": "one loop over the JSON files",
        "preparing_seconds": round(preparing, 1),
    }
