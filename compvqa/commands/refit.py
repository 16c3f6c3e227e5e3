"""`refit`: fits the weights of `method=hybrid` to a run on training questions."""

from collections.abc import Sequence
from pathlib import Path

from compvqa.runs.description import describe
from compvqa.runs.records import Records
from models.hybrid.fitting import LEAST_CASES, cases_by_kind, fit_weights
from models.hybrid.weighing import built_in_scales
from vqa_core.errors import InputError


def refit(arguments: Sequence[str]) -> str:
    """Returns the text of a weights file."""
    if len(arguments) != 1:
        raise InputError("Write `refit RUN > weights.toml`, with a run of method=hybrid data.split=train.")
    folder = Path(arguments[0]).expanduser()
    description = describe(folder)
    if not description.get("finished"):
        raise InputError(f"{folder} holds no finished run.")
    split = description["config"]["data"]["split"]
    if split not in ("train", "custom"):  # the second is the whole of a user's file
        raise InputError(
            f"{folder} is a run on '{split}', whose score these weights would flatter. Use data.split=train."
        )
    with Records(folder) as records:
        cases = cases_by_kind(records.values())
    if not cases:
        raise InputError(f"{folder} has no weighed answers that could be scored. Name a run of method=hybrid.")
    lines = [
        "# kind = [vision, program, prior, yes, repeats, sure]",
        f"# A kind with fewer than {LEAST_CASES} questions keeps its built-in weights.",
    ]
    for kind, start in built_in_scales().weights.items():
        weights = fit_weights(cases[kind], start, fits_prior=False, fits_habits=True)
        lines.append(f"{kind} = {list(weights)}  # from {len(cases[kind]):,} questions")
    return "\n".join(lines)
