"""The models' replies on disk, so that a repeated run or an ablation asks only what is new."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from operator import attrgetter
from pathlib import Path
from typing import Self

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


def through_cache[A, R](
    arguments: Sequence[A],
    key: Callable[[A], object],
    compute: Callable[[list[A]], Iterable[R]],
    schema: type[R],
    is_sound: Callable[[A, R], bool],
    is_served: bool,
) -> list[tuple[R, bool]]:
    """Returns each argument's result, and whether it was computed for that argument just now.

    `compute` gets, in one batch, one argument for each `key` that the cache lacks. A result that is not sound is
    neither stored nor taken from the cache. Each is a small file of JSON, of type `schema`, that appears whole as soon
    as it exists, so any number of jobs can share the folder.
    """
    keys = [key(argument) for argument in arguments]
    paths = [_served_path(each) if is_served else _path(each, is_served=False) for each in keys]
    results: dict[Path, R] = {}
    missing: dict[Path, A] = {}
    for path, argument in zip(paths, arguments, strict=True):
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            stored = msgspec.json.decode(path.read_bytes(), type=schema)
            if is_sound(argument, stored):
                results[path] = stored
        if path not in results:
            missing[path] = argument

    if missing:
        for path, result in zip(missing, compute(list(missing.values())), strict=True):
            results[path] = result
            if is_sound(missing[path], result):
                _store(path, result)

    unclaimed = set(missing)
    found = []
    for path in paths:
        found.append((results[path], path in unclaimed))
        unclaimed.discard(path)  # a repeated argument did not cost a second call
    return found


def _path(key: object, is_served: bool, photo_text: Callable[[PhotoKey], str] = str) -> Path:
    """Returns the file of a reply. A server's replies lie apart from those that can be made again for nothing."""
    name = sha256(msgspec.json.encode(key, enc_hook=photo_text)).hexdigest()
    folder = f"replies-v{FORMAT}" if is_served else f"local-replies-v{FORMAT}"
    return results_folder() / folder / name[:2] / name[2:32]


def _served_path(key: object) -> Path:
    """Returns the file of a server's reply.

    One that release 0.5 stored about a photo is first moved there, so that it is tied to the photo's contents.
    """
    path = _path(key, is_served=True)
    former = _path(key, is_served=True, photo_text=attrgetter("by_time"))
    if path.exists() or not former.exists():
        return path
    with suppress(OSError):  # the cache is read-only, or another job has just moved it
        path.parent.mkdir(exist_ok=True)
        former.rename(path)
    return path if path.exists() else former


def _store(path: Path, result: object) -> None:
    """Writes a result, unless the cache is read-only."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(path) as file:
            file.write(msgspec.json.encode(result))
    except OSError as error:
        if not is_read_only(error):
            raise
        spare_folder(results_folder())  # this warns of it, once
