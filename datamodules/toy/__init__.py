"""The toy set: simple pictures and questions, drawn from a seed and written in GQA's own formats."""

from datamodules.toy.writing import toy_root, write_toy_set

__all__ = ["toy_root", "write_toy_set"]
