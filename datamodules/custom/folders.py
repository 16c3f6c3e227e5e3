"""Finds the tables of one data set in a folder: one file, its shards, or a file or a folder for each split."""

import re
from pathlib import Path

from datamodules.custom.splits import SPELLINGS, split_name
from vqa_core.errors import InputError, some_of
from vqa_core.io.columns import USUAL_NAMES, Fields
from vqa_core.io.tables import SUFFIXES, stream_rows

_SPLIT_IN_A_PATH = re.compile(rf"(?<![a-z])(?:test[-_]dev|{'|'.join(SPELLINGS)})(?:\d{{4}})?(?![a-z])")
_SHARD_NUMBER = re.compile(r"\d+[-_]of[-_]\d+[^./]*|\d+(?=[^/]*\.parquet$)")


def find_tables(root: Path, fields: Fields) -> dict[Path, str | None]:
    """Returns the folder's files of questions, each with the split that its path names, if any."""
    candidates = _candidates(root)
    tables = candidates
    if len(candidates) > 1:
        # JSON is opened last, since scene graphs, which are large, may lie beside the questions.
        tables = [path for path in candidates if path.suffix.lower() != ".json" and _has_questions(path, fields)]
        tables = tables or [path for path in candidates if _has_questions(path, fields)]
    if not tables:
        raise InputError(f"data.root={root} has no table with questions and images. Name the file itself.")
    names = {path: path.relative_to(root).as_posix() for path in tables}
    if len({_common_part(name) for name in names.values()}) > 1:
        raise InputError(
            f"data.root={root} has several tables that are not the splits or the shards of one data set "
            f"({some_of(list(names.values()))}). Name the file that you mean."
        )
    return {path: _split_of(name) for path, name in names.items()}


def _candidates(root: Path) -> list[Path]:
    """Returns the tables in the folder, in its `data` folder, and in their folders that are named as splits."""
    found = []
    for path in sorted(root.iterdir()):
        if path.name.startswith((".", "~$")):
            continue
        if path.suffix.lower() in SUFFIXES and path.is_file():
            found.append(path)
        elif (path.name == "data" or split_name(path.name) in USUAL_NAMES["splits"]) and path.is_dir():
            found += _candidates(path)
    return found


def _has_questions(path: Path, fields: Fields) -> bool:
    """Whether a file has the columns of questions.

    One that is named as a split or a shard counts even if it cannot be read, so that its fault is reported.
    """
    try:
        first = next(stream_rows(path, fields), None)
    except InputError:
        name = path.name.lower()
        return bool(_SPLIT_IN_A_PATH.fullmatch(path.stem.lower()) or _SHARD_NUMBER.search(name))
    return first is not None and fields.is_header(first.cells)


def _common_part(name: str) -> str:
    """Returns what the paths of one data set's files share."""
    without_shard = _SHARD_NUMBER.sub("", name.lower())
    return re.sub(r"[-_]", "", _SPLIT_IN_A_PATH.sub("*", without_shard))


def _split_of(name: str) -> str | None:
    """Returns the split that a file's path names, if any."""
    named = _SPLIT_IN_A_PATH.search(name.lower())
    return split_name(named[0]) if named else None
