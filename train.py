"""Trains a model: `python train.py model=lxmert_exec`. See `--help`."""

from compvqa.cli import train

if __name__ == "__main__":
    train()
