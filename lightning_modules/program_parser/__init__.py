"""The seq2seq program parser, with what it counts in its training split."""

from lightning_modules.program_parser.module import ProgramParser

__all__ = ["ProgramParser"]
