"""Fetches a data set's archive, and unpacks it so that no file is ever in place half written."""

import logging
import shutil
import zlib
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen
from zipfile import BadZipFile, ZipFile

from filelock import FileLock
from tqdm.auto import tqdm

from vqa_core.errors import InputError

WORKSHOP = ".downloads"
"""The folder, inside the data folder, of what is not yet whole."""
ATTEMPTS, TIMEOUT, BLOCK = 5, 60, 1 << 20
log = logging.getLogger(__name__)


def fetch(url: str, root: Path) -> None:
    """Puts a file, or the contents of a zip archive, into `root`. Of jobs that ask together, one does it."""
    name, workshop = url.rpartition("/")[2], root / WORKSHOP
    partial, unpacked = workshop / f"{name}.partial", workshop / f"{name}.done"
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
                unpacked.write_text(partial.replace(root / name).name)
    except (BadZipFile, zlib.error) as error:
        partial.unlink()
        raise InputError(f"{url} did not give a sound archive: {error}. Run the command again.") from None
    except (OSError, HTTPException) as error:
        raise InputError(f"Cannot download {url} to {root}: {error}. Run the command again to resume.") from None


def _download(url: str, partial: Path) -> None:
    """A broken connection is taken up where it broke. It gives up after several tries that bring nothing."""
    partial.touch()
    fruitless = 0
    while True:
        had = partial.stat().st_size
        try:
            return _download_rest(url, partial, had)
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError) and error.code == 416:  # nothing is left to send
                return None
            fruitless = 0 if partial.stat().st_size > had else fruitless + 1
            if fruitless == ATTEMPTS or (isinstance(error, HTTPError) and error.code < 500):
                raise


def _download_rest(url: str, partial: Path, had: int) -> None:
    with urlopen(Request(url, headers={"Range": f"bytes={had}-"} if had else {}), timeout=TIMEOUT) as response:
        had, coming = had * (response.status == 206), int(response.headers.get("Content-Length", 0))
        if coming > (free := shutil.disk_usage(partial).free):
            raise InputError(f"{url} needs {coming / 1e9:.1f} GB, and {partial.parents[1]} has {free / 1e9:.1f} free.")
        log.info("Downloading %s: %s to go.", url, f"{coming / 1e6:,.1f} MB" if coming else "an unknown amount")
        with (
            partial.open("ab" if had else "wb") as file,
            tqdm(desc=partial.stem, total=had + coming or None, initial=had, unit="B", unit_scale=True) as progress,
        ):
            while block := response.read1(BLOCK):
                progress.update(file.write(block))
    if partial.stat().st_size < had + coming:
        raise ConnectionError("the connection closed early")


def _unpack(archive: Path, root: Path) -> list[str]:
    """Returns the files' paths. Files that the user already has stay as they are."""
    staging = archive.with_suffix(".unpacking")
    shutil.rmtree(staging, ignore_errors=True)
    with ZipFile(archive) as contents:
        members = [member for member in contents.infolist() if not member.is_dir()]
        log.info("Unpacking %s MB into %s.", f"{sum(member.file_size for member in members) / 1e6:,.1f}", root)
        files = [Path(contents.extract(member, staging)) for member in tqdm(members, "Unpacking", disable=None)]
    _move_in(staging, root)
    shutil.rmtree(staging)
    return [str(path.relative_to(staging.absolute() if path.is_absolute() else staging)) for path in files]


def _move_in(source: Path, target: Path) -> None:
    for entry in list(source.iterdir()):
        if not (target / entry.name).exists():
            entry.rename(target / entry.name)
        elif entry.is_dir():
            _move_in(entry, target / entry.name)
