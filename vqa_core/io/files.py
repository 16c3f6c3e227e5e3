"""Reading JSON of a known layout, with errors that name the file, and writing files whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

import msgspec

from vqa_core.errors import InputError
from vqa_core.io.text import read_text
from vqa_core.limits import TOO_DEEP


@contextmanager
def write_whole(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that takes the place of `path` once it is complete. A job that is killed leaves what was there."""
    staging = path.with_name(f".{uuid4().hex}.partial")
    try:
        with staging.open("wb") as file:
            yield file
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def read_json[T](path: Path, schema: type[T]) -> T:
    """Reads a JSON file into `schema`, which is any type that msgspec decodes."""
    return decode_json(path, read_text(path), schema)


def decode_json[T](path: Path, text: str, schema: type[T]) -> T:
    """Decodes the text of the file at `path`, or raises an InputError that names the file."""
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} does not have the expected layout: {error}. See docs/data.md.") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}. If it was cut off, fetch it again.") from None
    except RecursionError:
        raise InputError(f"{path}{_record_of_deep_nesting(text)}: {TOO_DEEP}") from None


def _record_of_deep_nesting(text: str) -> str:
    """Returns words for a message that name the last record before a hundred nested brackets, if there is one."""
    nesting = re.search(r'(?:\s*\[|\s*\{\s*"[^"]{0,50}"\s*:){100}', text)
    if not nesting:
        return ""
    before = text[max(nesting.start() - 2000, 0) : nesting.start() + 1]
    keys = re.findall(r'"(\w{1,50})"\s*:\s*\{', before)
    return f", in or after record {keys[-1]}" if keys else ""


def decode_json_lines[T](path: Path, text: str, schema: type[T]) -> Iterator[tuple[int, T]]:
    """Yields each record of a JSON Lines file's text, with its line's number."""
    decoder = msgspec.json.Decoder(schema, strict=False)
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            yield number, decoder.decode(line)
        except msgspec.DecodeError as error:
            raise InputError(f"{path}, line {number}: {error}. See docs/data.md.") from None
        except RecursionError:
            raise InputError(f"{path}, line {number}: {TOO_DEEP}") from None
