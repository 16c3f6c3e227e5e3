"""Checks that a program is true to its question. A parser cannot tell: it gives one for any text."""

from vqa_core.coverage.arguments import arguments_of
from vqa_core.coverage.verdict import beyond_programs, why_not

__all__ = ["arguments_of", "beyond_programs", "why_not"]
