"""Evaluates a checkpoint with the frozen models of its training, unless the command names others."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from compvqa.config.checks import is_under
from compvqa.config.settings import leaves
from compvqa.runs.folder import describe
from vqa_core.errors import InputError


def options_as_trained(checkpoint: str, kept: Iterable[str], given: Collection[str]) -> dict[str, Any]:
    """Returns those of the `kept` options that the command leaves out, as the checkpoint's training had them."""
    path = Path(checkpoint).expanduser()
    description = describe(path if path.is_dir() else path.parent)
    if description.get("kind") != "train":
        return {}
    trained = description["config"]
    options = {key: trained[key] for key in kept if key in trained and not any(is_under(each, key) for each in given)}
    for key, value in leaves(options):
        if key.endswith("._target_") and not value.startswith("models.vision."):  # a run may come from anywhere
            group = key.partition(".")[0]
            raise InputError(f"{checkpoint} was trained with {value}. Name it, or another, as {group}=NAME.")

    # A path in the config is relative to where the training ran.
    places = description.get("inputs", {})
    if "vision" in options and "vision.name" in places and not Path(options["vision"]["name"]).exists():
        options["vision"]["name"] = places["vision.name"]
    if options.get("programs", "builtin") != "builtin":
        options["programs"] = places["programs"]
    return options
