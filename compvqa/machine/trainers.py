"""Lightning's trainer as the settings describe it."""

import logging
import warnings
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.plugins import TorchCheckpointIO
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy

from compvqa.config.settings import Settings
from compvqa.machine.cluster import environment_for, explaining_cuda, prepare_gpu
from compvqa.machine.progress import progress_callback
from lightning_modules.inference import Placement
from models.runtime import kernels
from vqa_core.errors import InputError
from vqa_core.io.files import write_whole

PATIENCE = timedelta(hours=12)
"""How long a process waits for the others, one of which may be preparing data."""
_ADVICE_THAT_DOES_NOT_APPLY = (
    "does not have many workers",
    "smaller than the logging interval",
    "exists and is not empty",
    "overridden `transfer_batch_to_device`",
    "LeafSpec",
    "your dataloader is not resumable",
    "callbacks used to create the checkpoint",
    "sync_dist=True",
    "Total length of `DataLoader` across ranks is zero",
    "find_unused_parameters=True was specified",
    "within local rank has zero length",
    "in eval mode at the start of training",
)


class WholeCheckpoints(TorchCheckpointIO):
    """Writes each checkpoint whole or not at all, so a job that is killed while it saves keeps the one before."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: str | Path, storage_options: object = None) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with write_whole(Path(path)) as file:
            torch.save(checkpoint, file)


def _auto_precision(settings: Settings, accelerator: str) -> str:
    """Returns the precision that `trainer.precision=auto` stands for on this machine.

    That is bf16 on a GPU that has it. On an older one it is fp16 for methods of frozen models, whose weights it halves.
    On a CPU that has bf16, those methods and `size=full` get it. Small trained models gain nothing from it.
    """
    options = settings.module.options
    frozen = ("vision", "detector", "llm", "captioner") if settings.kind == "eval" else ("vision",)
    has_frozen_models = any(map(options.get, frozen))
    if accelerator == "cpu" or not torch.cuda.is_available():
        is_on_cpu = accelerator == "cpu" or not torch.backends.mps.is_available()
        gains = has_frozen_models or settings.config.options.get("size", {}).get("name") == "full"
        return "bf16-mixed" if is_on_cpu and kernels.HAS_BF16 and gains else "32-true"
    if torch.cuda.is_bf16_supported(False):
        return "bf16-mixed"
    return "16-mixed" if has_frozen_models else "32-true"


def make_trainer(settings: Settings, callbacks: Sequence[Callback] = (), **changes: object) -> Trainer:
    """Returns a trainer with the settings' options, and with `changes` on top. Bad options raise an InputError."""
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", f".*({'|'.join(_ADVICE_THAT_DOES_NOT_APPLY)})")
    options = {"logger": False, "enable_checkpointing": False} | settings.trainer.build() | changes
    if options["precision"] == "auto":
        with explaining_cuda():
            options["precision"] = _auto_precision(settings, options["accelerator"])
    options["plugins"] = [WholeCheckpoints(), *options.get("plugins", ())]
    options["callbacks"] = list(callbacks)
    has_own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    if options.get("enable_progress_bar", True) and not has_own_bar:
        options["callbacks"].append(progress_callback())

    try:
        trainer = _trainer_for_its_devices(options)
    except Exception as error:  # Lightning raises several kinds for a bad setting
        raise InputError(f"The trainer options do not work here: {error}") from None
    if getattr(trainer.strategy, "_start_method", "popen") != "popen":
        raise InputError("A run's processes must outlive one fit, which spawned ones do not. Use trainer.strategy=ddp.")
    if trainer.strategy.root_device.type == "cuda":
        with explaining_cuda():
            prepare_gpu(trainer.strategy.root_device)
    return trainer


def _trainer_for_its_devices(options: dict[str, Any]) -> Trainer:
    """Returns a trainer whose cluster environment and strategy suit its number of processes.

    A bare trainer is made first, since only Lightning knows what `devices=-1` or `auto` come to.
    """
    devices = {name: options[name] for name in ("accelerator", "devices", "num_nodes") if name in options}
    bare = Trainer(**devices, callbacks=[], plugins=[LightningEnvironment()], logger=False, enable_checkpointing=False)
    processes = bare.num_devices * bare.num_nodes
    changes: dict[str, Any] = {"plugins": options["plugins"] + environment_for(processes)}
    if processes > 1 and options.get("strategy", "auto") == "auto":
        # Which of a model's parts take a step depends on the batch, and its buffers never change.
        changes["strategy"] = DDPStrategy(find_unused_parameters=True, broadcast_buffers=False, timeout=PATIENCE)
    return Trainer(**options | changes)


def placement_of(settings: Settings) -> Placement:
    """Returns the device and the precision that a trainer with these settings gets."""
    return Placement.of(make_trainer(settings))
