"""LoRA adapters, through peft. Importing peft takes a second, so this module is imported only where there is one."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path

from peft import LoraConfig, PeftConfig, PeftModel, get_peft_model
from safetensors import SafetensorError
from torch import nn
from transformers import PreTrainedModel

from vqa_core.errors import InputError, did_you_mean, some_of


def add_lora(
    model: PreTrainedModel,
    options: Mapping[str, object],
    default_targets: Sequence[str],
    within: Sequence[str] | None,
    revision: str | None,
) -> PeftModel:
    """Adds a new adapter to the model, in place, and freezes all else. `options` are those of `LoraConfig`.

    With `within`, only layers inside the modules of these names are adapted.
    """
    known = {field.name for field in fields(LoraConfig)}
    for name in options:
        if name not in known:
            raise InputError(f"'lora.{name}' is not an option of peft's LoraConfig.{did_you_mean(name, known)}")
    settings = dict(options)
    targets = settings.get("target_modules")
    if not targets:
        settings["target_modules"] = list(default_targets)
    elif within:
        settings.setdefault("exclude_modules", f"(?!{'|'.join(map(re.escape, within))}).*")
    advice = "To adapt the image encoder, add tune_image_encoder=true." if within and targets else ""
    try:
        adapted = get_peft_model(model, LoraConfig(**settings), revision=revision)  # type: ignore[arg-type]
    except (ValueError, TypeError) as error:
        raise InputError(f"peft refuses these lora options: {_summary(error)} {advice}".strip()) from None
    assert isinstance(adapted, PeftModel)
    _require_named_layers(model, options, advice)
    return adapted


def _require_named_layers(model: PreTrainedModel, options: Mapping[str, object], advice: str) -> None:
    """Refuses a name in the options' lists of layers that matches nothing trained, which peft would ignore."""
    trained = [f".{name}" for name, weights in model.named_parameters() if weights.requires_grad]
    for option in ("target_modules", "modules_to_save"):
        names = options.get(option)
        if not isinstance(names, list):
            continue
        for name in names:
            if not any(f".{name}." in each for each in trained):
                raise InputError(f"lora.{option} names '{name}', which matches no layer to train. {advice}".strip())


def merge_adapter(model: PreTrainedModel, folder: Path) -> PreTrainedModel:
    """Returns the model with an adapter's changes added to its weights.

    peft only warns of weights that it cannot place, and the model then answers as if it had never been trained.
    """
    problem = f"The adapter in {folder} does not fit {model.name_or_path}"
    if not any(folder.glob("adapter_model.*")):
        raise InputError(f"{folder} lacks the adapter's weights, adapter_model.safetensors.")
    try:
        with warnings.catch_warnings(action="ignore"):
            config = PeftConfig.from_pretrained(str(folder))
            config.inference_mode = True
            adapted = PeftModel(model, config)
            loaded = adapted.load_adapter(str(folder), "default", torch_device="cpu")
        unfit = [*loaded.missing_keys, *loaded.unexpected_keys]
        if not unfit:
            return adapted.merge_and_unload(safe_merge=True).eval()
    except (ValueError, TypeError, KeyError, RuntimeError, SafetensorError) as error:
        raise InputError(f"{problem}: {_summary(error)}") from None
    raise InputError(f"{problem}: {len(unfit)} weights are missing or unknown ({some_of(unfit)}).")


def linear_layers(model: nn.Module) -> list[str]:
    """Returns the names of the model's linear layers."""
    return [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]


def _summary(error: Exception) -> str:
    """Returns an error's first two lines as one, since PyTorch's first is only a heading."""
    return " ".join(line.strip() for line in str(error).splitlines()[:2])[:400]
