"""Loading pretrained models, with word of any download and a clear error when one cannot be had."""

import logging
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import try_to_load_from_cache

from models.kernels import pack_linears
from vqa_core.cache import fingerprint
from vqa_core.errors import InputError

log = logging.getLogger(__name__)


class FrozenModel:
    """A pretrained model that loads when it is first used. Without a `device` of its own, it goes where the run is."""

    def __init__(self, name: str, download_size: str | None = None, device: str | None = None) -> None:
        self.name, self.download_size = str(name), download_size
        try:
            self.device, self._is_placed = torch.device(device or "cpu"), device is not None
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError):
            raise InputError(f"{name} cannot go on device={device}: this machine has no such device.") from None
        self.dtype = torch.float32

    def follow(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = self.device if self._is_placed else device
        self.dtype = torch.float32 if self.device.type == "cpu" else dtype

    def identity(self) -> str:
        """Tells this model from any other, without loading it."""
        files = sorted(Path(self.name).glob("*.*")) if Path(self.name).is_dir() else []
        return f"{type(self).__name__} {self.name} {self.dtype} {fingerprint(files)}"

    def load(self, loader: Any, **options: Any) -> Any:
        model = load_pretrained(loader, self.name, self.download_size, dtype=self.dtype, **options).to(self.device)
        pack_linears(model.requires_grad_(False))
        return model


def load_pretrained(loader: Any, name: str, download_size: str | None = None, **options: Any) -> Any:
    """`loader.from_pretrained(name)`, for a name on the Hugging Face hub or a folder."""
    try:
        if download_size and not Path(name).is_dir() and not try_to_load_from_cache(name, "config.json"):
            log.info("Downloading %s (%s), once.", name, download_size)
        return loader.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"Cannot load the model '{name}': {cause}\n"
            "Check the name and the connection, give a folder that holds the model, or use size=small."
        ) from None
