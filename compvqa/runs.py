"""Run folders: making one, and finding an earlier one."""

import json
import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from compvqa import __version__
from vqa_core.errors import InputError, did_you_mean
from vqa_core.files import read_json

FORMAT = 1
CHECKPOINT, RECORDS, DESCRIPTION = "model.ckpt", "records.jsonl", "run.json"
_KEYWORDS = {"programs": ("gold", "newest"), "scenes": ("gold", "regions", "newest"), "regions": ("file", "newest")}
_LIBRARIES = ("torch", "pytorch-lightning", "transformers")
log = logging.getLogger(__name__)


@dataclass
class Run:
    """A run folder. `description` is the content of its `run.json`."""

    folder: Path
    description: dict[str, Any]

    @classmethod
    def start(cls, config: DictConfig, kind: str, **facts: Any) -> "Run":
        """A new folder, or the folder of an unfinished run with the same config."""
        settings = OmegaConf.to_container(config, resolve=True)
        try:
            folder = _reusable(Path(config.out).expanduser(), settings) if config.out else _new_folder(config, kind)
            run = cls(folder, {"format": FORMAT, "kind": kind, "stage": config.stage, "finished": None})
            versions = {"compvqa": __version__} | {name: version(name) for name in _LIBRARIES}
            run.update(config=settings, versions=versions, **facts)
        except OSError as error:
            raise InputError(f"Cannot write to {error.filename}: {error.strerror}. Choose another out=.") from None
        return run

    def update(self, **facts: Any) -> None:
        self.description |= facts
        self.write_json(DESCRIPTION, self.description)

    def finish(self) -> None:
        self.update(finished=datetime.now(UTC).isoformat())

    def write_json(self, name: str, content: Any) -> None:
        staging = self.folder / f"{name}.partial"
        staging.write_text(json.dumps(content, indent=2) + "\n")
        staging.replace(self.folder / name)


def _new_folder(config: DictConfig, kind: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{kind}-{config.stage}"
    for attempt in count(1):
        folder = Path(config.runs).expanduser() / (stem if attempt == 1 else f"{stem}-{attempt}")
        if not folder.exists():
            break
    folder.mkdir(parents=True)
    return folder


def _reusable(folder: Path, settings: Any) -> Path:
    earlier = read_json(folder / DESCRIPTION, dict[str, Any]) if (folder / DESCRIPTION).exists() else {}
    if earlier.get("finished"):
        raise InputError(f"{folder} holds a finished run. Choose another out=, or delete it.")
    has_results = any(any(folder.glob(name)) for name in ("*.ckpt", RECORDS, "metrics.json", "predictions.*"))
    if has_results and earlier.get("config") != settings:
        raise InputError(f"{folder} holds results from other options. Choose another out=, or delete it.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def is_finished(config: DictConfig) -> bool:
    """Whether `out` holds a finished run with these very options."""
    path = Path(config.out).expanduser() / DESCRIPTION
    earlier = read_json(path, dict[str, Any]) if path.exists() else {}
    return bool(earlier.get("finished")) and earlier["config"] == OmegaConf.to_container(config, resolve=True)


def is_unnamed(value: str | None) -> bool:
    return value in (None, "newest")


def find_checkpoint(config: DictConfig, option: str, stage: str, data_root: Path, extractor: str = "") -> Path:
    """The checkpoint that an option names. Left unnamed, it is the newest of that stage on the same data,
    or the newest that makes the regions of `extractor`."""
    if is_unnamed(config[option]):
        wanted = {"extractor": extractor} if extractor else {"data_root": str(data_root.resolve())}
        if not (run := newest_run(config, stage=stage, **wanted)):
            which = "with the regions that this model was trained on" if extractor else "on this data"
            gold = f", or {option}=gold" if option in ("programs", "scenes") else ""
            raise InputError(
                f"{config.runs}/ has no finished {stage} run {which}. Name one with {option}=RUN{gold}, or make one:\n"
                f"  {training_command(config, stage)}"
            )
        config[option] = str(run)
        log.info("Using %s=%s, the newest %s run that fits.", option, run, stage)
    path = Path(config[option]).expanduser()
    checkpoint = path / CHECKPOINT if path.is_dir() else path
    if not checkpoint.is_file():
        hint = did_you_mean(config[option], _KEYWORDS.get(option, ()))
        raise InputError(f"{option}={path} holds no checkpoint.{hint} Give a run folder of train.py model={stage}.")
    return checkpoint


def newest_run(config: DictConfig, **wanted: str) -> Path | None:
    """The training run that finished last, of those whose description has these facts."""
    finished = []
    for path in Path(config.runs).expanduser().glob(f"*/{DESCRIPTION}"):
        description = read_json(path, dict[str, Any])
        if description.get("finished") and (wanted | {"kind": "train"}).items() <= description.items():
            finished.append((description["finished"], path.parent))
    return max(finished)[1] if finished else None


def training_command(config: DictConfig, stage: str) -> str:
    data = "" if config.dataset == "toy" else f" data={config.dataset} data.root={config.data.root}"
    return f"python train.py model={stage}{data}"
