"""GQA, as its archives unpack or as the Hugging Face hub has it."""

from datamodules.gqa.reader import GQA

__all__ = ["GQA"]
