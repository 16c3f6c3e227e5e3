"""`train.py` or `eval.py`, which notes when each step starts and ends, and is sent SIGTERM after some of them.

Usage: python -m benchmarks.rehearsal_probe NOTES STEPS train|evaluate [option=value ...]
"""

import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

from compvqa import cli


def main() -> None:
    _, notes, steps, command, *sys.argv[1:] = sys.argv
    cli.load(command)
    from pytorch_lightning import Callback

    from compvqa.machine import trainers

    def note() -> None:
        with Path(notes).open("a") as file:
            print(time.time(), time.process_time(), file=file)

    class Probe(Callback):
        done = 0

        def on_train_batch_start(self, *_: Any) -> None:
            note()
            if self.done + 1 == int(steps):  # a training finishes its step, and saves
                os.kill(os.getpid(), signal.SIGTERM)

        def on_predict_batch_start(self, *_: Any) -> None:
            note()
            if self.done == int(steps) > 0:
                os.kill(os.getpid(), signal.SIGTERM)

        def on_train_batch_end(self, *_: Any) -> None:
            note()
            self.done += 1

        def on_predict_batch_end(self, *_: Any) -> None:
            self.on_train_batch_end()

    class Probed(trainers.Trainer):
        def __init__(self, callbacks: list[Callback], **options: Any) -> None:
            super().__init__(callbacks=[*callbacks, Probe()], **options)

    trainers.Trainer = Probed  # type: ignore[misc, assignment]
    getattr(cli, command)()


if __name__ == "__main__":
    main()
