"""The folder of a fine-tuned vision model: peft's adapter or transformers' weights, and how it is to be asked."""

from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from vqa_core.errors import InputError
from vqa_core.io.cache import content_digests, digest
from vqa_core.io.files import read_json

FORMAT = 1
TUNING = "fine_tuning.json"
ADAPTER_CONFIG = "adapter_config.json"
_RUN_FILE = "run.json"
_LAST_CHECKPOINT = "model.ckpt"


class Tuning(Struct, frozen=True):
    """What answering must share with the training.

    `kind` is the choice of the `vision` group, and `options` are those of its options that shape the model's input.
    `spellings` restores the training answers that the tokenizer writes in another way. `base_weights` is the
    `weights_digest` of a base model that is a folder.
    """

    kind: str
    options: dict[str, object] = {}
    spellings: dict[str, str] = {}
    tunes_image_encoder: bool = True
    base_weights: str | None = None
    format: int = FORMAT


class _AdapterConfig(Struct):
    base_model_name_or_path: str
    revision: str | None = None


class Origin(NamedTuple):
    """Where a model's weights come from: `base` at `revision`, and perhaps an `adapter` on top."""

    base: str
    revision: str | None = None
    adapter: Path | None = None
    tuning: Tuning | None = None


def model_folder(name: str) -> Path:
    """Returns the folder that a name stands for. A run's checkpoint stands for the folder that was made from it."""
    path = Path(name).expanduser()
    if path.suffix != ".ckpt":
        return path
    return path.parent if path.name == _LAST_CHECKPOINT else path.with_suffix("")


def checkpoint_of(name: str) -> Path | None:
    """Returns the checkpoint of the training that made this model, if it lies with it."""
    folder = model_folder(name)
    if not (folder / TUNING).is_file():
        return None
    candidates = (folder / _LAST_CHECKPOINT, folder.parent / f"{folder.name}.ckpt")
    return next((path for path in candidates if path.is_file()), None)


def read_tuning(name: str) -> Tuning | None:
    """Returns how a model was fine-tuned, or None for one that `train.py` did not make."""
    path = model_folder(name) / TUNING
    if not path.is_file():
        return None
    tuning = read_json(path, Tuning)
    if tuning.format > FORMAT:
        raise InputError(f"{path} was written by a newer compvqa. Upgrade to open it.")
    return tuning


def write_tuning(folder: Path, tuning: Tuning) -> None:
    (folder / TUNING).write_bytes(msgspec.json.format(msgspec.json.encode(tuning)) + b"\n")


def weights_digest(name: str) -> str | None:
    """Returns a digest of the weights in a model's folder, wherever that lies. A name on the hub has none."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return None
    return digest(content_digests(sorted([*folder.glob("*.safetensors"), *folder.glob("*.bin")])))


def origin_of(name: str, revision: str | None = None) -> Origin:
    """Finds where a model's weights come from.

    `name` is a model of the hub, a model's folder, a run of `train.py model=vision`, or any adapter of peft's.
    """
    folder = model_folder(name)
    tuning = read_tuning(name)
    if (folder / ADAPTER_CONFIG).is_file():
        config = read_json(folder / ADAPTER_CONFIG, _AdapterConfig)
        origin = Origin(config.base_model_name_or_path, config.revision, folder, tuning)
        _require_its_base(origin)
        return origin
    if (folder / "config.json").is_file():
        return Origin(str(folder.resolve()), tuning=tuning)
    if tuning or (folder / _RUN_FILE).is_file() or name.endswith(".ckpt"):
        raise InputError(
            f"vision.name={name} holds no vision model: it has neither {ADAPTER_CONFIG} nor config.json. "
            "Give the folder of a finished run of train.py model=vision."
        )
    return Origin(name, revision)


def _require_its_base(origin: Origin) -> None:
    """Refuses an adapter whose base model is a folder that no longer has the weights it was trained on."""
    trained_on = origin.tuning.base_weights if origin.tuning else None
    if trained_on and trained_on != weights_digest(origin.base):
        raise InputError(
            f"The adapter in {origin.adapter} was trained on the model in {origin.base}, which is gone or has other "
            f"weights now. If it has moved, correct base_model_name_or_path in {ADAPTER_CONFIG}."
        )
