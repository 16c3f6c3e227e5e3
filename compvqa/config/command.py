"""A `train` or `eval` command with its overrides, and the configs that Hydra composes for it."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, cast

from hydra import compose, initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from compvqa.config.checks import live_options, nearest
from compvqa.config.overrides import CONFIGS, for_hydra, key_of, quoted, take_config_dir, value_of
from compvqa.config.settings import MAIN_GROUP
from compvqa.config.trees import Tree
from vqa_core.errors import InputError, require_choice

# The interpolations that the configs use besides OmegaConf's own.
OmegaConf.register_new_resolver("or", lambda first, second: first or second, replace=True)
OmegaConf.register_new_resolver("unless", lambda condition, value: None if condition else value, replace=True)
OmegaConf.register_new_resolver("when", lambda actual, wanted, value: value if actual == wanted else None, replace=True)


@dataclass(frozen=True)
class Command:
    """`kind` is `train` or `eval`, `overrides` are in Hydra's grammar, and `config_dir` has a user's own configs."""

    kind: str
    overrides: tuple[str, ...]
    config_dir: str | None

    @classmethod
    def parse(cls, kind: str, arguments: Sequence[str]) -> Self:
        """Returns the command with these arguments, as they are typed on a command line."""
        config_dir, overrides = take_config_dir(arguments)
        return cls(kind, tuple(map(for_hydra, overrides)), config_dir)

    @property
    def main_group(self) -> str:
        """`model` for a training, and `method` for an evaluation."""
        return MAIN_GROUP[self.kind]

    @property
    def given(self) -> dict[str, str]:
        """The text of each option that the command sets, by its dotted key."""
        return {key_of(each): value_of(each) for each in self.overrides if not each.startswith("~")}

    @property
    def main_choice(self) -> str:
        """The override that names the model or the method, such as `method=hybrid`."""
        return next(each for each in reversed(self.overrides) if key_of(each) == self.main_group)

    def choices(self, group: str) -> list[str]:
        """Returns the names in a config group, the user's own included. A key that is no group has none."""
        if not group.isidentifier():
            return []
        folders = [Path(top, group) for top in (CONFIGS, self.config_dir) if top]
        return sorted({path.stem for folder in folders for path in folder.glob("*.yaml")})

    def compose(self) -> DictConfig:
        """Returns the config with all the overrides applied."""
        overrides = list(self.overrides)
        if self.config_dir:
            overrides.append(f"hydra.searchpath=[{quoted(f'file://{self.config_dir}')}]")
        if GlobalHydra.instance().is_initialized():
            return compose(self.kind, overrides)
        with initialize_config_dir(str(CONFIGS), version_base="1.3"):
            return compose(self.kind, overrides)

    def compose_defaults(self) -> DictConfig:
        """Returns the config with the command's choices of groups, and no value changed. It checks those choices."""
        chosen = [override for override in self.overrides if self.choices(key_of(override))]
        main = self.main_group
        if main not in map(key_of, chosen):
            raise InputError(f"Name a {main}: {main}={'|'.join(self.choices(main))}. See --help.")
        for override in chosen:
            self._require_known_choices(key_of(override), value_of(override))
        return replace(self, overrides=tuple(map(_first_of_sweep, chosen))).compose()

    def _require_known_choices(self, group: str, value: str) -> None:
        """Checks each name in a group's value, which is one name, a list, a sweep or `null`."""
        if value != "null":
            for name in re.findall(r"[^\[\], ]+", value):
                require_choice(group, name, self.choices(group))

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        """Turns Hydra's errors into InputErrors, which suggest what was meant."""
        try:
            yield
        except (HydraException, OmegaConfBaseException) as error:
            raise InputError(self._explanation(str(error).splitlines()[0].rstrip("."))) from None

    def _explanation(self, cause: str) -> str:
        refusal = re.match(r"Could not override '([\w.]+)'", cause)
        unknown = refusal[1] if refusal else None
        others = tuple(override for override in self.overrides if key_of(override) != unknown)
        try:
            # A wrong choice in a group raises its own InputError here.
            defaults = unresolved(replace(self, overrides=others).compose_defaults())
        except HydraException:
            defaults = None
        if unknown and defaults:
            hint = nearest(unknown, live_options(self.kind, defaults, defaults))
            return f"'{unknown}' is not an option of {self.main_choice} on this data.{hint}"
        advice = "To sweep over its values, add -m." if cause.startswith("Ambiguous") else "See --help."
        return f"Cannot read the options: {cause}. {advice}"


def _first_of_sweep(override: str) -> str:
    """Returns `llm=a` for `llm=a,b`. A list, as in `logger=[a,b]`, stays whole."""
    first = override.partition(",")[0]
    return override if "[" in first else first


def unresolved(config: DictConfig) -> Tree:
    """Returns a config as plain dicts, with its `${...}` and `???` as they are written."""
    return cast(Tree, OmegaConf.to_container(config, resolve=False))
