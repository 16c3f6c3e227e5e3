"""The copy of GQA on the Hugging Face hub (`lmms-lab/GQA`): questions and photos in Parquet files."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from datamodules.gqa.questions import question_from
from vqa_core.errors import InputError
from vqa_core.io.cache import build_once, fingerprint
from vqa_core.limits import check_id
from vqa_core.question import Question


def _rows(paths: Sequence[Path], required: set[str]) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields each row of the files with its file. A file that lacks a `required` column is refused."""
    import pyarrow
    import pyarrow.parquet

    for path in paths:
        try:
            with pyarrow.parquet.ParquetFile(path) as file:
                missing = required - set(file.schema_arrow.names)
                if missing:
                    raise InputError(f"{path} has no column {', '.join(sorted(missing))}. See docs/data.md.")
                for batch in file.iter_batches(256):
                    for row in batch.to_pylist():
                        yield path, row
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"Cannot read {path}: {error}. If it was cut off, fetch it again.") from None


def read_parquet_questions(paths: Sequence[Path]) -> Iterator[Question]:
    """Yields the files' questions, undoing what the hub's copy made of GQA's lists and empty fields."""
    for path, row in _rows(paths, {"id", "imageId", "question"}):
        if isinstance(row.get("entailed"), str):  # a list, printed
            row["entailed"] = re.findall(r"\w+", row["entailed"])
        if (row.get("groups") or {}).get("global") in ("None", ""):
            row["groups"] = None
        yield question_from(path, str(row["id"]), {key: value for key, value in row.items() if value not in (None, "")})


def unpacked_photos(paths: Sequence[Path]) -> Path:
    """Returns a folder in the cache with the files' photos as `ID.jpg`."""

    def unpack(folder: Path) -> None:
        folder.mkdir()
        for path, row in _rows(paths, {"id", "image"}):
            content = row["image"]["bytes"] if isinstance(row["image"], dict) else row["image"]
            stem = quote(check_id(str(row["id"]), path), safe="")
            (folder / f"{stem}.jpg").write_bytes(content or b"")

    return build_once(f"photos-{fingerprint(paths)}", unpack)
