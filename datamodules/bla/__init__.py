"""BLA, the benchmark of basic language abilities by Chen, Fernández and Pezzelle."""

from datamodules.bla.reader import BLA

__all__ = ["BLA"]
