"""The models' replies on disk, so that a repeated run or an ablation asks only what is new."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import msgspec

from vqa_core.io.cache import content_digest, digest, fingerprint_by_time, is_read_only, results_folder, spare_folder
from vqa_core.io.files import write_whole

FORMAT = 1


class PhotoKey(str):
    """A digest of photos' contents, as a part of a reply's key. `by_time` is what release 0.5 had in its place."""

    by_time: str

    @classmethod
    def of(cls, paths: Sequence[Path]) -> Self:
        key = cls(digest([content_digest(path) for path in paths]))
        key.by_time = fingerprint_by_time(paths)
        return key


def _path(key: Any, is_served: bool, photo_text: Callable[[PhotoKey], str] = str) -> Path:
    """A server's replies lie apart from those that can be made again for nothing."""
    name = sha256(msgspec.json.encode(key, enc_hook=photo_text)).hexdigest()
    return results_folder() / f"{'' if is_served else 'local-'}replies-v{FORMAT}" / name[:2] / name[2:32]


def _served_path(key: Any) -> Path:
    """Returns the file of a server's reply. One that release 0.5 stored about a photo is first moved there, so that
    from then on it is tied to the photo's contents."""
    path = _path(key, is_served=True)
    former = _path(key, is_served=True, photo_text=attrgetter("by_time"))
    if path.exists() or not former.exists():
        return path
    with suppress(OSError):  # the cache is read-only, or another job has just moved it
        path.parent.mkdir(exist_ok=True)
        former.rename(path)
    return path if path.exists() else former


def _store(path: Path, result: Any) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as file:
            file.write(msgspec.json.encode(result))
    except OSError as error:
        if not is_read_only(error):
            raise
        spare_folder(results_folder())  # which says so, once


def through_cache[A, R](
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
    keys = [key(argument) for argument in arguments]
    paths = [_served_path(each) if is_served else _path(each, is_served=False) for each in keys]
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
