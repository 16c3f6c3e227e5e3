"""Run folders: making one, and finding an earlier one."""

import json
import logging
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatch
from importlib.metadata import version
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout
from omegaconf import DictConfig, OmegaConf

from compvqa import __version__
from compvqa.config import leaves
from vqa_core.errors import InputError, did_you_mean, some_of
from vqa_core.files import read_json

FORMAT = 1
CHECKPOINT, RECORDS, DESCRIPTION = "model.ckpt", "records.jsonl", "run.json"
_KEYWORDS = {"programs": ("gold", "newest"), "scenes": ("gold", "regions", "newest"), "regions": ("file", "newest")}
_HARMLESS: tuple[str, ...] = ("out", "runs", "size.*", "logger.*", "data.workers", "data.download", "data.mirror")
_HARMLESS += ("trainer.enable_progress_bar", "*llm.concurrency", "*llm.retries", "*llm.timeout", "*llm.max_rows")
_HARMLESS_IN_EVALUATION = ("trainer.devices", "trainer.num_nodes", "trainer.strategy", "*batch_size", "*.device")
"""Options that may change when a run goes on."""
_LIBRARIES = ("torch", "pytorch-lightning", "transformers")
log = logging.getLogger(__name__)


@dataclass
class Run:
    """A run folder. `description` is the content of its `run.json`."""

    folder: Path
    description: dict[str, Any]

    @classmethod
    def start(cls, config: DictConfig, kind: str, lock: ExitStack, **facts: Any) -> "Run":
        """A new folder, or that of an unfinished run of the same work. No other job gets it while `lock` is open."""
        versions = {"compvqa": __version__} | {name: version(name) for name in _LIBRARIES}
        description = {"format": FORMAT, "id": uuid4().hex[:12], "kind": kind, "stage": config.stage, "finished": None}
        description |= {"config": OmegaConf.to_container(config, resolve=True), "versions": versions, **facts}
        try:
            folder = Path(config.out).expanduser() if config.out else _new_folder(config, kind)
            _require_unfinished(folder)
            folder.mkdir(parents=True, exist_ok=True)
            lock.enter_context(FileLock(folder / ".lock", timeout=0))
            earlier = _require_unfinished(folder)
            if any(any(folder.glob(name)) for name in ("*.ckpt", "records*.jsonl", "metrics.json", "predictions.*")):
                _require_same_work(folder, earlier, description)
                description["id"] = earlier.get("id", description["id"])
            run = cls(folder, description)
            run.update()
        except Timeout:
            raise InputError(f"Another job is running in {folder}. Wait for it, or choose another out=.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {error.filename}: {error.strerror}. Choose another out=.") from None
        log.info("Run folder: %s", folder)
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
    attempt = 1
    while True:
        folder = Path(config.runs).expanduser() / (stem if attempt == 1 else f"{stem}-{attempt}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        attempt += 1


def describe(folder: Path) -> dict[str, Any]:
    """A run's `run.json`, or nothing where there is none."""
    description = read_json(folder / DESCRIPTION, dict[str, Any]) if (folder / DESCRIPTION).exists() else {}
    if description.get("format", FORMAT) > FORMAT:
        raise InputError(f"{folder} was written by a newer compvqa. Upgrade to open it.")
    return description


def _require_unfinished(folder: Path) -> dict[str, Any]:
    if (earlier := describe(folder)).get("finished"):
        raise InputError(f"{folder} holds a finished run. Choose another out=, or delete it.")
    return earlier


def _changed_options(earlier: dict[str, Any], config: Any) -> list[str]:
    """Those that bear on the results. An option that the earlier release did not have is no change."""
    before, now = dict(leaves(earlier.get("config", {}))), dict(leaves(config))
    is_older = earlier.get("versions", {}).get("compvqa", __version__) != __version__
    harmless = _HARMLESS + (_HARMLESS_IN_EVALUATION if earlier.get("kind") == "eval" else ())
    keys = sorted(before.keys() & now.keys() if is_older else before.keys() | now.keys())
    return [key for key in keys if before.get(key) != now.get(key) and not any(fnmatch(key, p) for p in harmless)]


def _require_same_work(folder: Path, earlier: dict[str, Any], now: dict[str, Any]) -> None:
    if changed := _changed_options(earlier, now["config"]):
        raise InputError(
            f"{folder} holds results from other options ({some_of(changed)}). Choose another out=, or delete it."
        )
    files = earlier.get("data_fingerprints", {})
    if changed := [name for name, value in now["data_fingerprints"].items() if files.get(name, value) != value]:
        raise InputError(f"{folder} holds results from before {some_of(changed)} changed. Choose another out=.")


def is_finished(config: DictConfig) -> bool:
    """Whether `out` holds a finished run with these options."""
    earlier = describe(Path(config.out).expanduser())
    return bool(earlier.get("finished")) and not _changed_options(earlier, OmegaConf.to_container(config, resolve=True))


def is_unnamed(value: str | None) -> bool:
    return value in (None, "newest")


def find_checkpoint(config: DictConfig, option: str, stage: str, data_root: Path, extractor: str = "") -> Path:
    """The checkpoint that an option names. Left unnamed, it is the newest of that stage on the same data,
    or the newest that makes the regions of `extractor`."""
    if is_unnamed(config[option]):
        same_data = {} if config.dataset == "custom" else {"data_root": str(data_root.resolve())}
        wanted = {"extractor": extractor} if extractor else same_data
        if not (run := newest_run(config, stage=stage, **wanted)):
            which = (
                "with the regions that this model was trained on"
                if extractor
                else "to use"
                if not wanted
                else "on this data"
            )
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
    if config.dataset == "custom":
        return f"python train.py model={stage} data=gqa data.root=DIR"
    data = "" if config.dataset == "toy" else f" data={config.dataset} data.root={config.data.root}"
    return f"python train.py model={stage}{data}"
