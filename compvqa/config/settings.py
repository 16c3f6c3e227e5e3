"""A command's options as typed, immutable values."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any, Self

from compvqa.config.spec import Spec
from compvqa.config.trees import Tree

MAIN_GROUP = {"train": "model", "eval": "method"}
"""The config group that says what runs, for each kind of command."""
RUN_OPTIONS = ("checkpoint", "init", "programs", "scenes", "regions", "prior")
"""The options that may name an earlier run."""
UNNAMED = (None, "newest")
"""The values with which one of those asks for the newest run that fits."""
_DATAMODULE_OPTIONS = ("split", "limit", "seed", "batch_size", "workers", "shuffle_features", "train_on_val")


@dataclass(frozen=True)
class Settings:
    """All that a training or an evaluation was asked to do."""

    kind: str
    """`train` or `eval`."""
    name: str
    """The name of the model or the method."""
    dataset: str
    is_toy: bool
    cache: bool
    seed: int
    out: Path | None
    runs: Path
    lexicon: Path | None
    named: Mapping[str, str | None]
    """Those of `RUN_OPTIONS` that this model or method takes, with their values."""
    unseen_by: tuple[str, ...]
    """The runs whose training photos are not evaluated."""
    data: Mapping[str, Any]
    """The DataModule's keyword arguments."""
    reader: Spec
    module: Spec
    trainer: Spec
    optimizer: Spec
    scheduler: Spec
    callbacks: tuple[Spec, ...]
    loggers: tuple[Spec, ...]
    config: Spec
    """Every option that has an effect, for the run's description."""
    given: frozenset[str]
    """The dotted keys that the command sets."""
    overrides: tuple[str, ...] = ()
    """The command's overrides, as long as composing them again would give these settings."""
    asked: Spec | None = None
    """The config as the command gave it, where a default was then changed to avoid contamination."""

    @classmethod
    def of(cls, kind: str, config: Tree, given: frozenset[str] = frozenset()) -> Self:
        """Returns the settings in a resolved config, as `run.json` has it."""
        data = _datamodule_options(config)
        reader = {key: value for key, value in config["data"].items() if key not in data}
        unseen_by = reader.pop("unseen_by", None) or []
        if not isinstance(unseen_by, list):
            unseen_by = [unseen_by]
        return cls(
            kind=kind,
            name=config["stage"],
            dataset=config["dataset"],
            is_toy=config.get("toy", False),
            cache=config.get("cache", True),
            seed=config["seed"],
            out=_path(config, "out"),
            runs=_path(config, "runs") or Path(),
            lexicon=_path(config, "lexicon"),
            named=MappingProxyType({key: config[key] for key in RUN_OPTIONS if key in config}),
            unseen_by=tuple(map(str, unseen_by)),
            data=MappingProxyType(data),
            reader=Spec.of("data", reader),
            module=_spec(config, MAIN_GROUP[kind]),
            trainer=_spec(config, "trainer"),
            optimizer=_spec(config, "optimizer"),
            scheduler=_spec(config, "scheduler"),
            callbacks=_specs(config, "callbacks"),
            loggers=_specs(config, "logger"),
            config=Spec.of("", config),
            given=given,
        )

    @property
    def local_vision_name(self) -> str | None:
        """The name of the module's vision model, unless it has none or asks a server."""
        vision = self.module.options.get("vision")
        if not isinstance(vision, dict) or "url" in vision or "name" not in vision:
            return None
        return str(vision["name"])


def _datamodule_options(config: Tree) -> Tree:
    """Returns the DataModule's part of `data`. With `fast_dev_run`, the sample fills just that many batches."""
    options = {key: value for key, value in config["data"].items() if key in _DATAMODULE_OPTIONS}
    batches = config["trainer"].get("fast_dev_run")
    if batches and not options["limit"]:
        options["limit"] = batches * options["batch_size"]
    return options


def _path(config: Tree, key: str) -> Path | None:
    return Path(config[key]).expanduser() if config.get(key) else None


def _spec(config: Tree, key: str) -> Spec:
    return Spec.of(key, config.get(key) or {})


def _specs(config: Tree, key: str) -> tuple[Spec, ...]:
    """Returns a spec for each node under this key, but for those that are switched off with `null`."""
    nodes = config.get(key) or {}
    return tuple(Spec.of(f"{key}.{name}", node) for name, node in nodes.items() if node)
