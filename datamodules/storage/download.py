"""Fetches a data set's archive, and unpacks it so that no file is ever in place half written."""

import logging
import shutil
import zlib
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from time import sleep
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from zipfile import BadZipFile, ZipFile

from filelock import FileLock

from vqa_core.errors import InputError
from vqa_core.io.progress import progress, with_progress

WORKSHOP = ".downloads"
"""The folder, inside the data folder, of what is not yet whole."""
ATTEMPTS = 5
FIRST_PAUSE = 1.0
"""In seconds. It doubles with each try that brings nothing."""
TIMEOUT = 60
BLOCK = 1 << 20
_WORTH_ANOTHER_TRY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
log = logging.getLogger(__name__)


def fetch(url: str, root: Path) -> None:
    """Puts a file, or the contents of a zip archive, into `root`. Of jobs that ask together, one does it."""
    name = url.rpartition("/")[2]
    workshop = root / WORKSHOP
    partial = workshop / f"{name}.partial"
    unpacked = workshop / f"{name}.done"  # lists the files that it brought
    try:
        workshop.mkdir(exist_ok=True)
        with FileLock(workshop / f"{name}.lock"):
            if unpacked.exists() and all((root / line).exists() for line in unpacked.read_text().splitlines()):
                return
            _download(url, partial)
            if name.endswith(".zip"):
                unpacked.write_text("\n".join(_unpack(partial, root)))
                partial.unlink()
            else:
                partial.replace(root / name)
                unpacked.write_text(name)
    except (BadZipFile, zlib.error) as error:
        partial.unlink()
        raise InputError(f"{url} did not give a sound archive: {error}. Run the command again.") from None
    except (OSError, HTTPException) as error:
        raise InputError(f"Cannot download {url} to {root}: {error}. Run the command again to resume.") from None


def _download(url: str, partial: Path) -> None:
    """Downloads a file, and resumes after a pause when the connection breaks. It gives up when tries bring nothing."""
    partial.touch()
    fruitless = 0
    while True:
        had = partial.stat().st_size
        try:
            return _download_rest(url, partial, had)
        except (OSError, HTTPException) as error:
            if (
                isinstance(error, HTTPError) and error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE
            ):  # nothing is left to send
                return None
            fruitless = 0 if partial.stat().st_size > had else fruitless + 1
            is_refused = isinstance(error, HTTPError) and error.code < 500 and error.code not in _WORTH_ANOTHER_TRY
            if is_refused or fruitless == ATTEMPTS:
                raise
            pause = FIRST_PAUSE * 2**fruitless
            log.info("The download of %s broke off (%s). Trying again in %g seconds.", url, error, pause)
            sleep(pause)


def _download_rest(url: str, partial: Path, had: int) -> None:
    """Asks for what follows the `had` bytes in `partial`, and appends it. A server that cannot resume sends it all."""
    with urlopen(Request(url, headers={"Range": f"bytes={had}-"} if had else {}), timeout=TIMEOUT) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:
            had = 0
        coming = int(response.headers.get("Content-Length", 0))
        free = shutil.disk_usage(partial).free
        if coming > free:
            raise InputError(f"{url} needs {coming / 1e9:.1f} GB, and {partial.parents[1]} has {free / 1e9:.1f} free.")
        log.info("Downloading %s: %s to go.", url, f"{coming / 1e6:,.1f} MB" if coming else "an unknown amount")
        with (
            partial.open("ab" if had else "wb") as file,
            progress(partial.stem, had + coming if coming else None, "bytes", had) as shown,
        ):
            while block := response.read1(BLOCK):
                shown.update(file.write(block))
    if partial.stat().st_size < had + coming:
        raise ConnectionError("the connection closed early")


def _unpack(archive: Path, root: Path) -> list[str]:
    """Unpacks an archive into `root`, and returns its files' paths. Files that are there already stay."""
    staging = archive.with_suffix(".unpacking")
    shutil.rmtree(staging, ignore_errors=True)
    with ZipFile(archive) as contents:
        members = [member for member in contents.infolist() if not member.is_dir()]
        log.info("Unpacking %s MB into %s.", f"{sum(member.file_size for member in members) / 1e6:,.1f}", root)
        shown = with_progress(members, "Unpacking", len(members), "files")
        files = [Path(contents.extract(member, staging)) for member in shown]
    _move_in(staging, root)
    shutil.rmtree(staging)
    return [str(path.relative_to(staging.absolute() if path.is_absolute() else staging)) for path in files]


def _move_in(source: Path, target: Path) -> None:
    """Moves what `source` holds into `target`, merging folders and replacing no file."""
    for entry in list(source.iterdir()):
        if not (target / entry.name).exists():
            entry.rename(target / entry.name)
        elif entry.is_dir():
            _move_in(entry, target / entry.name)
