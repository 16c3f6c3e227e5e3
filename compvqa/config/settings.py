"""A command's options as typed, immutable values."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from types import MappingProxyType
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from vqa_core.errors import InputError, did_you_mean

RUN_OPTIONS = ("checkpoint", "init", "programs", "scenes", "regions", "prior")
"""Those that may name an earlier run."""
_OF_THE_DATAMODULE = ("split", "limit", "seed", "batch_size", "workers", "shuffle_features", "train_on_val")


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


@dataclass(frozen=True)
class Spec:
    """A resolved config node, held as JSON so that nothing can change it. `key` is its place in the config."""

    key: str
    text: str

    @classmethod
    def of(cls, key: str, node: Mapping[str, Any]) -> "Spec":
        return cls(key, json.dumps(node))

    @property
    def options(self) -> dict[str, Any]:
        return json.loads(self.text)

    def takes(self, parameter: str) -> bool:
        try:
            return parameter in signature(get_object(self.options["_target_"])).parameters
        except ImportError as error:
            raise self._explained(error) from None

    def build(self, **context: Any) -> Any:
        """Hydra's `instantiate`. The target also gets those parts of `context` that it names and the node lacks."""
        options = self.options
        try:
            if "_target_" not in options:
                return instantiate(options, _convert_="all")
            wanted = {name: value for name, value in context.items() if name not in options and self.takes(name)}
            return instantiate(options, _convert_="all", _partial_=True)(**wanted)
        except (InstantiationException, TypeError) as error:
            raise self._explained(error) from None

    def _explained(self, error: BaseException) -> BaseException:
        """Hydra wraps every error. What the user can put right becomes an InputError, and the rest is as it was."""
        while isinstance(error, InstantiationException) and error.__cause__:
            error = error.__cause__
        if isinstance(error, ImportError) and (target := re.match(r"Error loading '(.+)'", str(error))):
            advice = "A module of your own must lie in the working folder, or in that of --config-dir."
            return InputError(f"Cannot import {target[1]}: {error.__cause__}. {advice}")
        keys = [key for key, _ in leaves(self.options, f"{self.key}.")]
        if isinstance(error, TypeError) and (unknown := re.search(r"unexpected keyword argument '(\w+)'", str(error))):
            for key in (key for key in keys if unknown[1] in key.split(".")):
                hint = did_you_mean(key, {*keys} - {key})
                return InputError(
                    re.sub(r"'method\.(llm|vision|detector)\.", r"'\1.", f"'{key}' is not an option here.{hint}")
                )
        return error


@dataclass(frozen=True)
class Settings:
    """`kind` is `train` or `eval`, and `name` that of the model or method. `data` has the datamodule's arguments.

    `named` has those of `RUN_OPTIONS` that the command takes, `given` the keys on its command line, and `config` every
    option that has an effect, for the run's description. `unseen_by` has the runs whose photos are not evaluated.
    """

    kind: str
    name: str
    dataset: str
    is_toy: bool
    cache: bool
    seed: int
    out: Path | None
    runs: Path
    lexicon: Path | None
    named: Mapping[str, str | None]
    unseen_by: tuple[str, ...]
    data: Mapping[str, Any]
    reader: Spec
    module: Spec
    trainer: Spec
    optimizer: Spec
    scheduler: Spec
    callbacks: tuple[Spec, ...]
    loggers: tuple[Spec, ...]
    config: Spec
    given: frozenset[str]
    overrides: tuple[str, ...] = ()
    asked: Spec | None = None
    """The config as the command gave it, where a default then gave way to a split or a model that is clean."""

    @classmethod
    def of(cls, kind: str, config: Mapping[str, Any], given: frozenset[str] = frozenset()) -> "Settings":
        """From a resolved config, as `run.json` has it."""

        def path(key: str) -> Path | None:
            return Path(config[key]).expanduser() if config.get(key) else None

        def spec(key: str) -> Spec:
            return Spec.of(key, config.get(key) or {})

        def specs(key: str) -> tuple[Spec, ...]:
            return tuple(Spec.of(f"{key}.{name}", node) for name, node in (config.get(key) or {}).items() if node)

        data = {key: value for key, value in config["data"].items() if key in _OF_THE_DATAMODULE}
        if batches := config["trainer"].get("fast_dev_run"):
            data["limit"] = data["limit"] or batches * data["batch_size"]
        reader = {key: value for key, value in config["data"].items() if key not in data}
        unseen_by = reader.pop("unseen_by", None) or []
        return cls(
            kind=kind,
            name=config["stage"],
            dataset=config["dataset"],
            is_toy=config.get("toy", False),
            cache=config.get("cache", True),
            seed=config["seed"],
            out=path("out"),
            runs=path("runs") or Path(),
            lexicon=path("lexicon"),
            named=MappingProxyType({key: config[key] for key in RUN_OPTIONS if key in config}),
            unseen_by=tuple(map(str, unseen_by if isinstance(unseen_by, list) else [unseen_by])),
            data=MappingProxyType(data),
            reader=Spec.of("data", reader),
            module=spec("model" if kind == "train" else "method"),
            trainer=spec("trainer"),
            optimizer=spec("optimizer"),
            scheduler=spec("scheduler"),
            callbacks=specs("callbacks"),
            loggers=specs("logger"),
            config=Spec.of("", config),
            given=given,
        )


def local_vision_name(settings: Settings) -> str | None:
    """Returns the name of the module's vision model, unless it has none or asks a server."""
    vision = settings.module.options.get("vision")
    if not isinstance(vision, dict) or "url" in vision or "name" not in vision:
        return None
    return str(vision["name"])
