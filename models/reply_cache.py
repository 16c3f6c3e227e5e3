"""The models' replies on disk, so that a repeated run or an ablation asks only what is new."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vqa_core.cache import cache_folder
from vqa_core.files import write_whole

FORMAT = 1
A = TypeVar("A")
R = TypeVar("R")


def _path(key: Any) -> Path:
    digest = sha256(msgspec.json.encode(key)).hexdigest()
    return cache_folder() / f"replies-v{FORMAT}" / digest[:2] / digest[2:32]


def through_cache(
    arguments: Sequence[A], key: Callable[[A], Any], compute: Callable[[list[A]], Iterable[R]], schema: type[R]
) -> list[tuple[R, bool]]:
    """Each argument's result, and whether it was computed for that argument just now.

    Each result is a small file that appears whole as soon as it exists, so any number of jobs can share the folder.
    """
    paths = [_path(key(argument)) for argument in arguments]
    results, missing = {}, {}
    for path, argument in zip(paths, arguments, strict=True):
        try:
            results[path] = msgspec.json.decode(path.read_bytes(), type=schema)
        except (FileNotFoundError, msgspec.DecodeError):
            missing[path] = argument
    for path, result in zip(missing, compute(list(missing.values())) if missing else (), strict=True):
        results[path] = result
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as file:
            file.write(msgspec.json.encode(result))
    return [(results[path], missing.pop(path, None) is not None) for path in paths]
