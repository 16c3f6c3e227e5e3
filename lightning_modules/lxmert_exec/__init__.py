"""The recurrent LXMERT, with its batches."""

from lightning_modules.lxmert_exec.module import LxmertExec

__all__ = ["LxmertExec"]
