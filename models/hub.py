"""Loading pretrained models, with word of any download and a clear error when one cannot be had."""

import logging
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from vqa_core.errors import InputError

log = logging.getLogger(__name__)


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
