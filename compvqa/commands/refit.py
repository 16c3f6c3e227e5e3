"""Fits the weights of `method=hybrid` to a run on a training split."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from compvqa.runs.folder import describe
from compvqa.runs.records import Records
from models.hybrid.fitting import fit_weights
from models.hybrid.weighing import BUILT_IN
from vqa_core.errors import InputError


def refit(arguments: Sequence[str]) -> str:
    """Returns the text of a weights file."""
    if len(arguments) != 1:
        raise InputError("Write `refit RUN > weights.toml`, with a run of method=hybrid data.split=train.")
    description, cases = describe(folder := Path(arguments[0]).expanduser()), defaultdict(list)
    if not description.get("finished"):
        raise InputError(f"{folder} holds no finished run.")
    if (split := description["config"]["data"]["split"]) != "train":
        raise InputError(
            f"{folder} is a run on '{split}', whose score these weights would flatter. Use data.split=train."
        )
    with Records(folder) as records:
        for record in records.values():
            if record.weighing and record.expected in record.weighing.evidence:
                cases[record.weighing.kind].append((record.weighing.evidence, record.expected or ""))
    if not cases:
        raise InputError(f"{folder} has no weighed answers that could be scored. Name a run of method=hybrid.")
    lines = ["# kind = [vision, program, prior]"]
    for kind, start in BUILT_IN.items():
        weights = [round(weight, 2) for weight in fit_weights(cases[kind], start)]
        lines.append(f"{kind} = {weights}  # from {len(cases[kind]):,} questions")
    return "\n".join(lines)
