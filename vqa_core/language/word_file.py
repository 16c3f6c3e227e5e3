"""Reads the TOML files in which English words and patterns are kept beside the code that uses them."""

import re
import tomllib
from functools import cached_property
from pathlib import Path


def _phrases(listed: str) -> list[str]:
    return [" ".join(phrase.split()) for phrase in listed.split(",")]


class WordFile:
    """A file of words, with any of four sections.

    `[lists]` has phrases with commas between them. Each `[tables.NAME]` lists, under a head, the phrases that stand for
    it. Each `[texts.NAME]` maps a key to one text. `[patterns]` has regular expressions, and one that is written as an
    array is the alternatives of its items.
    """

    def __init__(self, path: Path) -> None:
        self._sections = tomllib.loads(path.read_text(encoding="utf-8"))

    @cached_property
    def lists(self) -> dict[str, frozenset[str]]:
        return {name: frozenset(_phrases(listed)) for name, listed in self._sections["lists"].items()}

    @cached_property
    def tables(self) -> dict[str, dict[str, str]]:
        """For each table, the head that each of its phrases stands for."""
        return {
            name: {phrase: head for head, listed in table.items() for phrase in _phrases(listed)}
            for name, table in self._sections["tables"].items()
        }

    @cached_property
    def texts(self) -> dict[str, dict[str, str]]:
        return self._sections["texts"]

    @cached_property
    def patterns(self) -> dict[str, re.Pattern[str]]:
        return {
            name: re.compile(pattern if isinstance(pattern, str) else "|".join(pattern))
            for name, pattern in self._sections["patterns"].items()
        }
