"""The models' replies on disk, so that a repeated run or an ablation asks only what is new."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from vqa_core.cache import is_read_only, results_folder, spare_folder
from vqa_core.files import write_whole

FORMAT = 1
A = TypeVar("A")
R = TypeVar("R")


def _path(key: Any, is_served: bool) -> Path:
    """A server's replies lie apart from those that can be made again for nothing."""
    digest = sha256(msgspec.json.encode(key)).hexdigest()
    return results_folder() / f"{'' if is_served else 'local-'}replies-v{FORMAT}" / digest[:2] / digest[2:32]


def _store(path: Path, result: Any) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as file:
            file.write(msgspec.json.encode(result))
    except OSError as error:
        if not is_read_only(error):
            raise
        spare_folder(results_folder())  # which says so, once


def through_cache(
    arguments: Sequence[A],
    key: Callable[[A], Any],
    compute: Callable[[list[A]], Iterable[R]],
    schema: type[R],
    is_sound: Callable[[A, R], bool],
    is_served: bool,
) -> list[tuple[R, bool]]:
    """Each argument's result, and whether it was computed for that argument just now.

    Each result is a small file that appears whole as soon as it exists, so any number of jobs can share the folder.
    One that is not sound is neither stored nor taken from the store.
    """
    paths = [_path(key(argument), is_served) for argument in arguments]
    results, missing = {}, {}
    for path, argument in zip(paths, arguments, strict=True):
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            if is_sound(argument, stored := msgspec.json.decode(path.read_bytes(), type=schema)):
                results[path] = stored
        if path not in results:
            missing[path] = argument
    for path, result in zip(missing, compute(list(missing.values())) if missing else (), strict=True):
        results[path] = result
        if is_sound(missing[path], result):
            _store(path, result)
    return [(results[path], missing.pop(path, None) is not None) for path in paths]
