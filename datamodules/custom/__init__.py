"""A user's own questions and photos."""

from datamodules.custom.reader import Custom

__all__ = ["Custom"]
