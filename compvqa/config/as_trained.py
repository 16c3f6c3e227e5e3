"""Finds the frozen models and other options of a checkpoint's training, which its evaluation uses by default."""

from collections.abc import Iterable
from pathlib import Path

from compvqa.config.trees import Tree, leaves
from compvqa.runs.description import describe
from vqa_core.errors import InputError


def options_as_trained(checkpoint: str, keys: Iterable[str]) -> Tree:
    """Returns these top-level options as the checkpoint's training had them. Without its run folder there are none."""
    path = Path(checkpoint).expanduser()
    description = describe(path if path.is_dir() else path.parent)
    if description.get("kind") != "train":
        return {}
    trained = description["config"]
    options = {key: trained[key] for key in keys if key in trained}
    _require_built_in_targets(checkpoint, options)

    # A path in the config is relative to where the training ran. Its `inputs` are absolute.
    places = description.get("inputs", {})
    if "vision" in options and "vision.name" in places and not Path(options["vision"]["name"]).exists():
        options["vision"]["name"] = places["vision.name"]
    if options.get("programs", "builtin") != "builtin":
        options["programs"] = places["programs"]
    return options


def _require_built_in_targets(checkpoint: str, options: Tree) -> None:
    """Refuses to call any code but our vision models on a run's word, since a run may come from anywhere."""
    for key, value in leaves(options):
        if key.endswith("._target_") and not value.startswith("models.vision."):
            group = key.partition(".")[0]
            raise InputError(f"{checkpoint} was trained with {value}. Name it, or another, as {group}=NAME.")
