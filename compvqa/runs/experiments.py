"""Sorts finished runs into experiments. The runs of one differ in their seed, and in nothing else."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from compvqa.runs.basis import REVISION_OF
from compvqa.runs.description import Description, Scores, describe, options_that_count
from compvqa.runs.records import Grade, read_grades
from vqa_core.io.cache import digest
from vqa_core.io.files import read_json

type Experiment = list[FinishedRun]
"""Runs that differ only in their seed."""

QUESTIONS = "questions digest"
log = logging.getLogger(__name__)


@dataclass
class Setup:
    """What a run did, as texts by name. `digests` are those of its files, its code and its questions."""

    options: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    seeds: dict[str, str] = field(default_factory=dict)


@dataclass
class FinishedRun:
    """A finished run, whose files are read when they are first needed."""

    folder: Path
    description: Description

    @cached_property
    def scores(self) -> Scores:
        return read_json(self.folder / "metrics.json", dict[str, Any])

    @cached_property
    def grades(self) -> list[Grade]:
        return read_grades(self.folder)

    @cached_property
    def setup(self) -> Setup:
        setup = _setup_of(self.description)
        asked = [(grade.question_id, grade.image_id, grade.question, grade.expected) for grade in self.grades]
        setup.digests[QUESTIONS] = digest(asked)
        return setup


def experiments_of(runs: Sequence[FinishedRun]) -> list[Experiment]:
    """Returns each experiment's runs, one for each seed. Of two runs with the same seed, the later counts."""
    experiments: dict[str, dict[str, FinishedRun]] = {}
    for run in runs:
        work = digest(sorted(run.setup.options.items()), sorted(run.setup.digests.items()))
        by_seed = experiments.setdefault(work, {})
        seed = digest(sorted(run.setup.seeds.items()))
        by_seed[seed] = _later_of(by_seed[seed], run) if seed in by_seed else run
    return [list(by_seed.values()) for by_seed in experiments.values()]


def _later_of(*repeats: FinishedRun) -> FinishedRun:
    """Returns the one of two identical runs that finished later, and warns that the other is left out."""
    earlier, later = sorted(repeats, key=lambda run: run.description["finished"])
    log.warning("Leaving out %s, since %s is the same run with the same seed.", earlier.folder, later.folder)
    return later


def _setup_of(description: Description) -> Setup:
    """Returns what a run did.

    An evaluated checkpoint is replaced by the setup of its training, so that evaluations of several seeds' checkpoints
    are one experiment too.
    """
    setup = Setup(digests=_digests(description))
    is_sample = description["config"].get("data", {}).get("limit") and description.get("partial")
    for key, value in options_that_count(description["kind"], description["config"]).items():
        text = "null" if value is None else str(value)
        is_seed = key == "seed" or (key.startswith(("method.", "model.")) and key.endswith(".seed"))
        is_told_by_the_questions = key == "data.unseen_by" or (key == "data.seed" and not is_sample)
        if is_seed:
            setup.seeds[key] = text
        elif not is_told_by_the_questions:
            setup.options["method" if key == "stage" else key] = text

    training = _training_of(description)
    if training:
        del setup.options["checkpoint"]
        setup.digests.pop("checkpoint", None)
        trained = _setup_of(training)
        setup.options |= _of_the_checkpoint(trained.options)
        setup.digests |= _of_the_checkpoint(trained.digests)
        setup.seeds |= _of_the_checkpoint(trained.seeds)
    return setup


def _digests(description: Description) -> dict[str, str]:
    """Returns a run's fingerprints, without the revisions of models that never answered."""
    answered = {REVISION_OF + name for name in description.get("models", ())}
    fingerprints = description.get("data_fingerprints", {}).items()
    return {name: value for name, value in fingerprints if name in answered or not name.startswith(REVISION_OF)}


def _of_the_checkpoint(texts: Mapping[str, str]) -> dict[str, str]:
    return {f"checkpoint.{key}": text for key, text in texts.items()}


def _training_of(description: Description) -> Description:
    """Returns the description of the evaluated checkpoint's run, if that is still there and was not trained anew."""
    named = description["config"].get("checkpoint")
    if not named:
        return {}
    folders = [Path(named)]
    used = Path(description.get("inputs", {}).get("checkpoint", named))
    if used.parent.name == folders[0].name:
        folders.insert(0, used.parent)
    for training in map(describe, folders):
        if training.get("finished") and training["finished"] <= description["finished"]:
            return training
    return {}
