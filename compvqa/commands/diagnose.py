"""Finds where accuracy is lost, by swapping each upstream stage for its gold version."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from compvqa.commands.compare import difference, scored_records
from compvqa.commands.evaluate import evaluate
from compvqa.pipeline.options import compose_settings, import_from
from compvqa.pipeline.settings import Settings
from compvqa.runs.folder import describe, is_finished
from datamodules.datamodule import DataModule
from datamodules.sources import gold_programs, gold_scenes
from vqa_core.errors import InputError


def _swappable(settings: Settings) -> tuple[list[str], list[str]]:
    """The stages that can be made gold, and why the others cannot."""
    split, stages, notes = DataModule(settings.reader.build(), **settings.data).evaluated, [], []
    for stage in (name for name in ("programs", "scenes") if name in settings.named):
        try:
            if settings.named[stage] == "gold":
                raise InputError("they are gold already.")
            (gold_programs if stage == "programs" else gold_scenes)(split)
            stages.append(stage)
        except InputError as error:
            notes.append(f"The {stage} were not swapped: {str(error).partition('. ')[0].rstrip('.')}.")
    return stages, notes


def diagnose(arguments: Sequence[str]) -> str:
    """`arguments` are an evaluation's folder, or the options of a new one."""
    is_run = len(arguments) == 1 and (Path(arguments[0]).expanduser().is_dir() or "=" not in arguments[0])
    folder = Path(arguments[0]).expanduser() if is_run else evaluate(compose_settings("eval", arguments))
    credits, description = [record.credit or 0 for record in scored_records(folder).values()], describe(folder)
    if description["kind"] != "eval":
        raise InputError(f"{folder} is a training. Diagnose method={description['stage']} checkpoint={folder} instead.")
    import_from((evaluated := description["config"]).get("config_dir"))
    stages, notes = _swappable(Settings.of("eval", evaluated))
    if precision := description.get("precision"):  # without the frozen models, `auto` may come to another
        evaluated["trainer"]["precision"] = precision["trainer"]
    best = 100 * sum(credits) / len(credits)
    lines = ["", f"{'as evaluated':<26}{best:5.1f}"]
    for swapped in (chosen for size in (1, 2) for chosen in combinations(stages, size)):
        config = evaluated | dict.fromkeys(swapped, "gold") | {"out": str(out := folder / f"gold-{'-'.join(swapped)}")}
        if "programs" in swapped:  # only the programs change, not what the executor learned with them
            config["prior"] = evaluated["programs"]
        if "scenes" in swapped and evaluated["scenes"] == "pretrained":
            config["method"] = config["method"] | {"vision": None, "detector": None}
        if "scenes" in config["method"]:
            config["method"] = config["method"] | {"scenes": config["scenes"]}
        if not is_finished(settings := Settings.of("eval", config, frozenset({"data.split", "vision"}))):
            evaluate(settings)
        result = difference(folder, out)
        lines.append(f"{'gold ' + ' and '.join(swapped):<26}{result.after:5.1f}  {result}")
        best = result.after
    lines.append(f"The remaining {100 - best:.1f} points are lost in what was not swapped.")
    return "\n".join(lines + notes)
