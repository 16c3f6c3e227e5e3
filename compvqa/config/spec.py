"""A node of the config that can be built into the object that it describes."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any, Self

from hydra.errors import InstantiationException
from hydra.utils import get_object, instantiate

from compvqa.config.trees import Tree, leaves
from vqa_core.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Spec:
    """A resolved config node, held as JSON so that nothing can change it. `key` is its place in the config."""

    key: str
    text: str

    @classmethod
    def of(cls, key: str, node: Mapping[str, object]) -> Self:
        return cls(key, json.dumps(node))

    @property
    def options(self) -> Tree:
        """A new copy of the node."""
        return json.loads(self.text)

    def takes(self, parameter: str) -> bool:
        """Returns whether the node's `_target_` has a parameter of this name. It imports the target."""
        try:
            return parameter in signature(get_object(self.options["_target_"])).parameters
        except ImportError as error:
            raise self._explained(error) from None

    def build(self, **context: object) -> Any:
        """Calls the node's `_target_` through Hydra's `instantiate`, and returns the result.

        The target also gets those arguments in `context` that it has a parameter for and the node does not set.
        """
        options = self.options
        try:
            if "_target_" not in options:
                return instantiate(options, _convert_="all")
            wanted = {name: value for name, value in context.items() if name not in options and self.takes(name)}
            return instantiate(options, _convert_="all", _partial_=True)(**wanted)
        except (InstantiationException, TypeError) as error:
            raise self._explained(error) from None

    def _explained(self, error: BaseException) -> BaseException:
        """Returns the error that Hydra has wrapped, as an InputError if the user can put it right."""
        while isinstance(error, InstantiationException) and error.__cause__:
            error = error.__cause__
        if isinstance(error, ImportError):
            return _unknown_target_error(error) or error
        if isinstance(error, TypeError):
            return self._unknown_option_error(error) or error
        return error

    def _unknown_option_error(self, error: TypeError) -> InputError | None:
        argument = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        keys = [key for key, _ in leaves(self.options, f"{self.key}.")]
        for key in keys:
            if argument and argument[1] in key.split("."):
                message = f"'{key}' is not an option here.{did_you_mean(key, set(keys) - {key})}"
                # The user writes `vision.name`, which the method's node has as `method.vision.name`.
                return InputError(re.sub(r"'method\.(llm|vision|detector)\.", r"'\1.", message))
        return None


def _unknown_target_error(error: ImportError) -> InputError | None:
    target = re.match(r"Error loading '(.+)'", str(error))
    if not target:
        return None
    advice = "A module of your own must lie in the working folder, or in that of --config-dir."
    return InputError(f"Cannot import {target[1]}: {error.__cause__}. {advice}")
