"""Peak memory while tables with embedded photos are read and unpacked: `python -m benchmarks.embedded_photos`."""

import base64
import json
import os
import random
import resource
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow
import pyarrow.parquet

COUNTS = (2_000, 10_000)
FORMATS = ("tsv", "jsonl", "json", "parquet")
PHOTO_BYTES = 50_000
ROW_GROUP = 100
"""Hugging Face's number for tables of images."""


def _photos(count: int) -> Iterator[bytes]:
    """Yields noise that starts as a JPEG does. The reader never decodes a photo."""
    rng = random.Random(0)
    return (b"\xff\xd8\xff\xe0" + rng.randbytes(PHOTO_BYTES) for _ in range(count))


def _write_parquet(path: Path, count: int) -> None:
    rows = ({"question": "Why?", "image": {"bytes": photo}} for photo in _photos(count))
    schema = pyarrow.schema({"question": pyarrow.string(), "image": pyarrow.struct({"bytes": pyarrow.binary()})})
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for _ in range(0, count, ROW_GROUP):
            writer.write_table(pyarrow.Table.from_pylist(list(islice(rows, ROW_GROUP)), schema))


def _write_text(path: Path, count: int) -> None:
    photos = (base64.b64encode(photo).decode() for photo in _photos(count))
    records = (json.dumps({"question": "Why?", "image": photo}) for photo in photos)
    with path.open("w") as file:
        if path.suffix == ".tsv":
            file.write("question\timage\n")
            file.writelines(f"Why?\t{photo}\n" for photo in photos)
        elif path.suffix == ".jsonl":
            file.writelines(f"{record}\n" for record in records)
        else:
            file.writelines(("," if number else "[") + record for number, record in enumerate(records))
            file.write("]")


def _peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def _measure(path: Path) -> dict[str, float]:
    """Returns what reading adds to the peak of a fresh process, with an empty cache."""
    os.environ["COMPVQA_CACHE"] = str(path.with_name("cache"))
    from datamodules.custom import Custom
    from datamodules.splits import Split

    before = _peak_megabytes()
    start = time.perf_counter()
    photos = Split(Custom(path), "custom").photos
    seconds = time.perf_counter() - start
    return {"photos": len(photos), "added_megabytes": round(_peak_megabytes() - before), "seconds": round(seconds, 1)}


def main() -> None:
    for suffix in FORMATS:
        for count in COUNTS:
            with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                path = Path(folder, f"questions.{suffix}")
                write = _write_parquet if suffix == "parquet" else _write_text
                write(path, count)
                result = fresh.submit(_measure, path).result()
                print(json.dumps({"format": suffix, "file_megabytes": round(path.stat().st_size / 1e6), **result}))


if __name__ == "__main__":
    main()
