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
    """Returns a sentence that offers the nearest known word, or nothing when none is near."""
    nearest = get_close_matches(word, known, n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Raises an InputError that lists the choices, unless an option's value is one of them."""
    if value not in choices:
        hint = did_you_mean(str(value), choices)
        raise InputError(f"{option}={value} is not one of: {', '.join(choices)}.{hint}")


def printable(text: str) -> str:
    """Returns the text with `?` for each control character, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def some_of(ids: Collection[str], shown: int = 3) -> str:
    """Lists the first few ids in sorted order, for a message."""
    listed = ", ".join(key[:80] for key in sorted(ids)[:shown])
    return f"{listed}, ..." if len(ids) > shown else listed


def unique_by_id[T](path: Path, rows: Sequence[tuple[str, T]]) -> dict[str, T]:
    """Returns a file's records by their ids, and refuses the file if an id comes twice."""
    records = dict(rows)
    if len(records) < len(rows):
        repeated = [key for key, count in Counter(key for key, _ in rows).items() if count > 1]
        raise InputError(f"{path} repeats {len(repeated)} ids ({some_of(repeated)}). Keep one of each.")
    return records
