"""Says what gave a run's answers, and what a reader of its scores has to know."""

from collections.abc import Iterable, Iterator, Mapping

from compvqa.runs.description import Description
from datamodules.tasks.base import Task

_INHERITED = {
    "toy": ("Toy", "was trained on the toy set"),
    "partial": ("Partial", "rests on a trial training, on a sample or for a few steps"),
    "control": ("Control", "was crippled on purpose in its training"),
    "gold_scenes": ("Gold", "was trained with gold scene graphs"),
}


def runs_and_models(runs: Mapping[str, str], models: Iterable[str]) -> list[str]:
    """Returns each run as `option=RUN`, and then the frozen models. A fine-tuned model is both, and is named once."""
    named_runs = [f"{option}={name}" for option, name in runs.items()]
    return [*named_runs, *(model for model in models if model not in runs.values())]


def answered_by(description: Description) -> list[str]:
    """Returns the runs and the frozen models that gave a run's answers."""
    runs = {option: description["config"][option] for option in description.get("rests_on", {})}
    names = runs_and_models(runs, description.get("models", ()))
    if description["kind"] == "train":
        return [f"the {description['stage']} of this training", *names]
    return names


def caveats(description: Description, task: Task) -> list[str]:
    """Returns a sentence for each reason why a run's scores cannot be set beside published ones."""
    sentences = [*_on_the_data(description, task), *_on_the_inputs(description), *_on_earlier_runs(description)]
    return list(dict.fromkeys(sentences))


def _on_the_data(description: Description, task: Task) -> Iterator[str]:
    if description["config"].get("toy"):
        yield "The data is the toy set, so these are not GQA figures."
    evaluated, total = description.get("evaluated") or (len(task.ids), task.total)
    if evaluated < total:
        yield f"Partial: a sample of {evaluated:,} of the split's {total:,} was evaluated."
    if description.get("left_out"):
        yield description["left_out"]
    if description.get("trained_on", {}).get("share", 1) < 1:
        yield "Partial: the training was a trial, on a sample or for a few steps."


def _on_the_inputs(description: Description) -> Iterator[str]:
    config = description["config"]
    if description["gold_programs"]:
        yield "Gold programs: they came from the data set, with their leaks removed."
    if description["gold_scenes"]:
        yield "Gold scene graphs: they came from the data set."
    if config.get("scenes") == "regions":
        yield "Scene graphs were built from the region file's labels."
    if config["data"].get("shuffle_features"):
        yield "Region features were shuffled between images."
    if config.get("method", {}).get("shuffle_selections"):
        yield "Selections were replaced by random regions."
    for cause in description.get("seen", ()):
        yield f"Seen in training or development, so the score may be too high: {cause}."


def _on_earlier_runs(description: Description) -> Iterator[str]:
    for option, training in description.get("rests_on", {}).items():
        for flag, (label, fact) in _INHERITED.items():
            if training.get(flag):
                yield f"{label}: {option}={description['config'][option]} {fact}."
