"""Finds where accuracy is lost, by swapping each upstream stage for its gold version."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

from omegaconf import DictConfig, OmegaConf

from compvqa.comparing import difference, scored_records
from compvqa.config import build, compose_config
from compvqa.evaluation import evaluate_method
from compvqa.runs import describe, is_finished
from datamodules.gqa import GQADataModule
from vqa_core.errors import InputError


def _swappable(config: DictConfig) -> tuple[list[str], list[str]]:
    """The stages that can be made gold, and why the others cannot."""
    data, stages, notes = build(config.data), [], []
    for stage in (name for name in ("programs", "scenes") if name in config):
        try:
            if config[stage] == "gold":
                raise InputError("they are gold already.")
            if not isinstance(data, GQADataModule):
                raise InputError("the data set has none.")
            (data.gold_programs if stage == "programs" else data.gold_scenes)(data.split)
            stages.append(stage)
        except InputError as error:
            notes.append(f"The {stage} were not swapped: {str(error).partition('. ')[0].rstrip('.')}.")
    return stages, notes


def diagnose(arguments: Sequence[str]) -> str:
    """`arguments` are an evaluation's folder, or the options of a new one."""
    is_run = len(arguments) == 1 and (Path(arguments[0]).expanduser().is_dir() or "=" not in arguments[0])
    folder = Path(arguments[0]).expanduser() if is_run else evaluate_method(compose_config("eval", arguments))
    credits, description = [record.credit or 0 for record in scored_records(folder).values()], describe(folder)
    if description["kind"] != "eval":
        raise InputError(f"{folder} is a training. Diagnose method={description['stage']} checkpoint={folder} instead.")
    stages, notes = _swappable(OmegaConf.create(description["config"]))
    best = 100 * sum(credits) / len(credits)
    lines = ["", f"{'as evaluated':<26}{best:5.1f}"]
    for swapped in (chosen for size in (1, 2) for chosen in combinations(stages, size)):
        config = OmegaConf.create(description["config"] | dict.fromkeys(swapped, "gold"))
        config.out = str(folder / f"gold-{'-'.join(swapped)}")
        if "programs" in swapped:  # only the programs change, not what the executor learned with them
            config.prior = description["config"]["programs"]
        if "scenes" in config.method:
            config.method.scenes = config.scenes
        result = difference(folder, Path(config.out) if is_finished(config) else evaluate_method(config))
        lines.append(f"{'gold ' + ' and '.join(swapped):<26}{result.after:5.1f}  {result}")
        best = result.after
    lines.append(f"The remaining {100 - best:.1f} points are lost in what was not swapped.")
    return "\n".join(lines + notes)
