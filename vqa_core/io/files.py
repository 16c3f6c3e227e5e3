"""Reading JSON of a known layout, with errors that name the file, and writing files whole."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import msgspec

from vqa_core.errors import InputError
from vqa_core.io.text import read_text
from vqa_core.limits import TOO_DEEP


@contextmanager
def write_whole(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete. A job that is killed leaves what was there."""
    staging = path.with_name(f".{uuid4().hex}.partial")
    try:
        with staging.open("wb") as file:
            yield file
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)


def read_json(path: Path, schema: Any) -> Any:
    return decode_json(path, read_text(path), schema)


def decode_json(path: Path, text: str, schema: Any) -> Any:
    try:
        return msgspec.json.decode(text, type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} does not have the expected layout: {error}. See docs/data.md.") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is not valid JSON: {error}. If it was cut off, fetch it again.") from None
    except RecursionError:
        raise InputError(f"{path}{_record_of_deep_nesting(text)}: {TOO_DEEP}") from None


def _record_of_deep_nesting(text: str) -> str:
    start = re.search(r'(?:\s*\[|\s*\{\s*"[^"]{0,50}"\s*:){100}', text)
    keys = re.findall(r'"(\w{1,50})"\s*:\s*\{', text[max(start.start() - 2000, 0) : start.start() + 1]) if start else []
    return f", in or after record {keys[-1]}" if keys else ""


def decode_json_lines(path: Path, text: str, schema: Any) -> Iterator[tuple[int, Any]]:
    """Each record with its line's number."""
    decoder = msgspec.json.Decoder(schema, strict=False)
    for number, line in enumerate(text.split("\n"), 1):
        try:
            yield from [(number, decoder.decode(line))] if line.strip() else []
        except msgspec.DecodeError as error:
            raise InputError(f"{path}, line {number}: {error}. See docs/data.md.") from None
        except RecursionError:
            raise InputError(f"{path}, line {number}: {TOO_DEEP}") from None
