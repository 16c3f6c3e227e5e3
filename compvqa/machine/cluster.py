"""What a trainer needs of the machine: a GPU that torch can use, and the right way to start processes under SLURM."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from pytorch_lightning.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from vqa_core.errors import InputError


@contextmanager
def explaining_cuda() -> Iterator[None]:
    """Turns a failure of the first use of a GPU into a message. Running out of memory has one of its own."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"torch {torch.__version__}, built for CUDA {torch.version.cuda}, cannot use this GPU: {cause}\n"
            "A driver for CUDA 12, or a card as old as a V100, needs torch and torchvision built for CUDA 12.6. See "
            "'Which torch to install' in docs/running.md. To go without the GPU, add trainer.accelerator=cpu."
        ) from None


def prepare_gpu(device: torch.device) -> None:
    """Runs a kernel, which fails where torch has none for this card, and chooses the kernels for attention."""
    torch.ones(1, device=device).item()
    # cuDNN's attention makes a plan for each new shape, and batches of questions have thousands of shapes.
    torch.backends.cuda.enable_cudnn_sdp(False)


def environment_for(processes: int) -> list[ClusterEnvironment]:
    """Returns the plugin that says who starts a run's processes, or none where Lightning's own choice is right.

    In a SLURM job Lightning expects a task for each process, and would run on one device if the job has one task.
    """
    if not SLURMEnvironment.detect() or TorchElasticEnvironment.detect():
        return []
    tasks = int(os.environ["SLURM_NTASKS"])
    if tasks == 1 or processes == 1:
        return [LightningEnvironment()]
    if tasks != processes:
        raise InputError(
            f"The SLURM job has {tasks} tasks, and the trainer has {processes} devices. Ask for one task in all, "
            "or for one task for each device with --ntasks-per-node and trainer=slurm."
        )
    # A job that SLURM starts again resumes from the run folder, not from a checkpoint of Lightning's own.
    return [SLURMEnvironment(auto_requeue=False)]
