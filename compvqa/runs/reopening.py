"""Reads a finished run's data again."""

from pathlib import Path

from compvqa.config.overrides import allow_imports_from
from compvqa.config.settings import Settings
from compvqa.config.trees import Tree
from compvqa.runs.description import Description
from datamodules.datamodule import DataModule
from datamodules.tasks.answering import Answering
from vqa_core.errors import InputError


def config_from_anywhere(description: Description) -> Tree:
    """Returns a run's config with its data's absolute path, since `root` may have been given from another folder.

    Where nothing is at that path, as after a move of the run together with its data, `root` stays as it was given.
    """
    config = description["config"]
    data = dict(config["data"])
    root = description.get("data_root")
    if data.get("root") and root and Path(root).exists():
        file = Path(root, Path(data["root"]).name)
        data["root"] = str(file) if file.is_file() else root
    return config | {"data": data}


def task_of(folder: Path, description: Description, ids: set[str]) -> Answering:
    """Returns the run's questions and photos. Raises an InputError unless those with these `ids` are still there."""
    config = config_from_anywhere(description)
    allow_imports_from(config.get("config_dir"))
    if description.get("left_out"):  # its sample was drawn from fewer questions than the split has
        config["data"]["limit"] = None
    if "download" in config["data"]:
        config["data"]["download"] = False
    settings = Settings.of(description["kind"], config)
    try:
        task = Answering(DataModule(settings.reader.build(), **settings.data))
        if not ids <= task.questions.keys():
            raise InputError("Its questions have changed.")
    except InputError as error:
        raise InputError(f"This needs the data of {folder}. {error}") from None
    return task
