"""`method=hybrid`, and its training."""

from lightning_modules.hybrid.method import Hybrid

__all__ = ["Hybrid"]
