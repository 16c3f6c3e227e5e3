"""Chooses the method and the size with which questions about a user's own photos are answered."""

import re
from collections.abc import Sequence

import torch

from compvqa.config.options import compose_settings
from compvqa.config.overrides import key_of, last_of_each, take_config_dir, with_config_dir
from compvqa.config.settings import Settings
from compvqa.config.trees import leaves
from compvqa.machine.memory import card_bytes
from vqa_core.errors import InputError

GIGABYTES_TO_SEE = 12
"""The smallest card for the vision models of `size=full`."""
GIGABYTES_WITH_LLM = 22
"""The smallest card for those together with a local LLM."""
_LLM_OPTION = re.compile(r"(llm|query|tools|method\.(coder|captioner|plus|llm))\b")


def ask_settings(arguments: Sequence[str], photos: int = 1) -> Settings:
    """Returns the settings of an evaluation on a user's own photos. Of two values for one option, the later counts.

    The default method is `hybrid`, or `pyramidcoder_plus` for two photos or with an option for an LLM. The default
    size is `full` on a card that holds its models.
    """
    config_dir, overrides = take_config_dir(arguments)
    needs_llm = photos > 1 or any(_LLM_OPTION.match(key_of(override)) for override in overrides)
    method = "pyramidcoder_plus" if needs_llm else "hybrid"

    def at_size(size: str) -> Settings:
        options = last_of_each([f"method={method}", f"size={size}", *overrides, "data=custom", "data.root=."])
        return compose_settings("eval", with_config_dir(options, config_dir))

    gigabytes = card_bytes(torch.device("cuda", 0)) / 1e9 if torch.cuda.is_available() else 0
    settings = at_size("full" if gigabytes >= GIGABYTES_TO_SEE else "small")
    if GIGABYTES_TO_SEE <= gigabytes < GIGABYTES_WITH_LLM and _has_local_llm(settings):
        settings = at_size("small")
    _require_no_data_set(settings)
    return settings


def _has_local_llm(settings: Settings) -> bool:
    """Returns whether the method has an LLM that would load on this machine. A served one has a `url`."""
    keys = [key for key, _ in leaves(settings.module.options, ".")]
    has_llm = any(key.endswith(".llm.name") for key in keys)
    is_served = any(key.endswith(".llm.url") for key in keys)
    return has_llm and not is_served


def _require_no_data_set(settings: Settings) -> None:
    for option, value in settings.named.items():
        if value in ("gold", "regions", "file"):
            raise InputError(f"{option}={value} needs a data set. Name a run instead.")
    if settings.module.takes("data"):
        raise InputError(f"method={settings.name} needs a data set. See --help.")
