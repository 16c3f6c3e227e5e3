"""The errors that are not compvqa's own fault, and parts of their messages."""

from collections import Counter
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from pathlib import Path


class InputError(Exception):
    """Something the user can put right. The message names the cause and the fix, and comes without a traceback."""


class ProgramError(Exception):
    """A generated program's own fault. Any other error, such as a model out of memory, stops the run."""


def did_you_mean(word: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest known word, or nothing when none is near."""
    nearest = get_close_matches(word, known, n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        hint = did_you_mean(str(value), choices)
        raise InputError(f"{option}={value} is not one of: {', '.join(choices)}.{hint}")


def printable(text: str) -> str:
    """Users' and models' text cannot steer a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def some_of(ids: Collection[str], shown: int = 3) -> str:
    """The first few ids, for a message."""
    return ", ".join(key[:80] for key in sorted(ids)[:shown]) + (", ..." if len(ids) > shown else "")


def unique_by_id[T](path: Path, rows: Sequence[tuple[str, T]]) -> dict[str, T]:
    """A file's records by their ids, of which none may come twice."""
    if len(records := dict(rows)) < len(rows):
        repeated = [key for key, count in Counter(key for key, _ in rows).items() if count > 1]
        raise InputError(f"{path} repeats {len(repeated)} ids ({some_of(repeated)}). Keep one of each.")
    return records
