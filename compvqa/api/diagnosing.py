"""Finds where a run's accuracy is lost: by the cause of each wrong answer, and by swapping stages for gold ones."""

from collections import Counter
from collections.abc import Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from itertools import combinations
from pathlib import Path

from compvqa.api.calls import restoring_signals, showing_messages
from compvqa.api.comparing import Comparison, compare, scored_records
from compvqa.api.run import RunLike, SavedRun, open_run
from compvqa.config.settings import Settings
from compvqa.report.causes import WEIGHING_CAUSES, Mistake, credit_in, mistakes_among
from compvqa.runs.description import describe
from compvqa.runs.evaluation import evaluate
from compvqa.runs.records import Records
from compvqa.runs.reopening import config_from_anywhere
from compvqa.runs.resuming import is_finished
from datamodules.sources import gold_programs, gold_scenes
from vqa_core.errors import InputError, printable, require_choice
from vqa_core.record import Record

_GOLD = {"programs": gold_programs, "scenes": gold_scenes}


@dataclass(repr=False)
class Diagnosis:
    """Where a run loses accuracy. Printed, it gives a table of causes, and the scores with gold stages."""

    run: SavedRun
    questions: int
    mistakes: list[Mistake]
    is_weighed: bool
    """Whether the run weighed a program with a vision model."""
    swaps: dict[str, Comparison]
    """The run against its repeats with gold stages, by names such as `programs and scenes`."""
    notes: list[str]
    """Which stages were not swapped, and why."""

    @property
    def accuracy(self) -> float:
        return 100 - self._points(sum(mistake.lost for mistake in self.mistakes))

    @property
    def causes(self) -> dict[str, int]:
        """The number of wrong answers of each cause, the commonest first."""
        counts = Counter(mistake.cause for mistake in self.mistakes)
        counts.update(dict.fromkeys(WEIGHING_CAUSES if self.is_weighed else (), 0))
        return dict(counts.most_common())

    @property
    def commonest_cause(self) -> str | None:
        """The cause of most wrong answers, or None if every answer is right."""
        return next(iter(self.causes)) if self.mistakes else None

    @property
    def perfect_choice(self) -> float | None:
        """The accuracy if each wrong answer gave way to the program's or the vision model's, whichever is better."""
        if not self.is_weighed:
            return None
        return self.accuracy + self._points(sum(mistake.regained for mistake in self.mistakes))

    def records(self, cause: str | None = None) -> list[Record]:
        """Returns the wrong answers of one cause, or of all."""
        if cause is not None:
            require_choice("cause", cause, list(self.causes))
        with Records(self.run.folder) as stored:
            return [stored[each.question_id] for each in self.mistakes if cause in (None, each.cause)]

    def _points(self, credit: float) -> float:
        """Returns an amount of credit in points of accuracy."""
        return 100 * credit / self.questions

    def __repr__(self) -> str:
        return printable("\n".join([*self._cause_lines(), "", *self._score_lines(), *self.notes]))

    def _cause_lines(self) -> Iterator[str]:
        yield f"{len(self.mistakes):,} of {self.questions:,} answers miss all or part of the credit."
        if self.mistakes:
            yield f"{'cause':<36}{'answers':>8}{'points':>8}"
            for cause, count in self.causes.items():
                lost = self._points(sum(mistake.lost for mistake in self.mistakes if mistake.cause == cause))
                yield f"{cause:<36}{count:>8,}{lost:>8.1f}"

    def _score_lines(self) -> Iterator[str]:
        yield f"{'as evaluated':<26}{self.accuracy:5.1f}"
        if self.perfect_choice is not None:
            yield f"{'a perfect choice':<26}{self.perfect_choice:5.1f}  between the program and the vision model"
        for stages, comparison in self.swaps.items():
            yield f"{'gold ' + stages:<26}{comparison.difference.after:5.1f}  {comparison.difference}"
        if self.swaps:
            *_, all_gold = self.swaps.values()
            yield f"The remaining {100 - all_gold.difference.after:.1f} points are lost in what was not swapped."


def diagnose(run: RunLike, swap: bool = True) -> Diagnosis:
    """Splits a run's wrong answers by cause.

    With `swap`, it also evaluates again with gold programs and scene graphs, as far as the data has them. Those runs
    lie inside this one's folder.
    """
    saved = open_run(run)
    scored = scored_records(saved)
    with showing_messages(), restoring_signals():
        with Records(saved.folder) as stored:
            mistakes = mistakes_among(stored.values(), credit_in(saved.task))
        stages, notes = _swappable(saved) if swap else ([], [])
        chosen = [each for size in (1, 2) for each in combinations(stages, size)]
        swaps = {" and ".join(each): compare(saved, _with_gold(saved, each)) for each in chosen}
    is_weighed = any(record.decided_by for record in scored.values())
    return Diagnosis(saved, len(scored), mistakes, is_weighed, swaps, notes)


def _swappable(run: SavedRun) -> tuple[list[str], list[str]]:
    """Returns the stages that can be made gold, and why the others cannot."""
    if run.description["kind"] != "eval":
        return [], [f"Nothing was swapped for gold: {run} is a training. Diagnose an evaluation that uses it."]
    stages = []
    notes = []
    for stage in _GOLD:
        obstacle = _why_not_swappable(run, stage)
        if obstacle:
            notes.append(f"The {stage} were not swapped: {obstacle}.")
        else:
            stages.append(stage)
    return stages, notes


def _why_not_swappable(run: SavedRun, stage: str) -> str | None:
    config = run.description["config"]
    if stage not in config:
        return f"method={config['stage']} takes none"
    if config[stage] == "gold":
        return "they are gold already"
    try:
        _GOLD[stage](run.task.split)
    except InputError as error:
        first_sentence = str(error).partition(". ")[0]
        return first_sentence.rstrip(".")
    return None


def _with_gold(run: SavedRun, stages: tuple[str, ...]) -> Path:
    """Evaluates again with these stages gold, unless that has been done, and returns the folder."""
    evaluated = run.description["config"]
    out = run.folder / f"gold-{'-'.join(stages)}"
    config = config_from_anywhere(run.description)
    config.update(dict.fromkeys(stages, "gold"), out=str(out))
    config["data"] = describe(out).get("config", config)["data"]  # an earlier repeat may have named it otherwise
    if "precision" in run.description:  # without the frozen models, `auto` may come to another
        config["trainer"] = config["trainer"] | {"precision": run.description["precision"]["trainer"]}
    if "programs" in stages:  # only the programs change, not what the executor learned with them
        config["prior"] = evaluated["programs"]
    if "scenes" in stages and evaluated["scenes"] == "pretrained":
        config["method"] = config["method"] | {"vision": None, "detector": None}
    if "scenes" in config["method"]:
        config["method"] = config["method"] | {"scenes": config["scenes"]}
    settings = Settings.of("eval", config, frozenset({"data.split", "vision"}))
    if not is_finished(settings):
        with redirect_stdout(StringIO()):  # its scores would pass for those of the run that is diagnosed
            evaluate(settings)
    return out
