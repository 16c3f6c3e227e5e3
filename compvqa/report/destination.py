"""Where a page that belongs to no run may be written."""

from collections.abc import Callable
from pathlib import Path

from compvqa.runs.folder import DESCRIPTION
from vqa_core.errors import InputError
from vqa_core.files import write_whole


def write_page(page: Path, make: Callable[[], str]) -> None:
    """`make` is called only if nothing but an earlier page of this kind would be replaced."""
    if page.name == "report.html" and (page.parent / DESCRIPTION).exists():
        raise InputError(f"{page.parent} holds a run, and {page.name} is a run's own report. Choose another out=.")
    if page.is_file() and " · compvqa</title>".encode() not in page.read_bytes():
        raise InputError(f"{page} is not a page of compvqa's, and would be overwritten. Choose another out=.")
    text = make()
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(page) as file:
            file.write(text.encode())
    except OSError as error:
        raise InputError(f"Cannot write to {page}: {error.strerror}. Choose another out=.") from None
