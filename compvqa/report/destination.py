"""Where a page that belongs to no run may be written."""

from pathlib import Path

from compvqa.runs.description import DESCRIPTION
from vqa_core.errors import InputError
from vqa_core.io.files import write_whole


def require_replaceable(page: Path) -> None:
    """Raises an InputError if a page at this path would replace anything but an earlier page of this kind."""
    if page.name == "report.html" and (page.parent / DESCRIPTION).exists():
        raise InputError(f"{page.parent} holds a run, and {page.name} is a run's own report. Choose another out=.")
    if page.is_file() and " · compvqa</title>".encode() not in page.read_bytes():
        raise InputError(f"{page} is not a page of compvqa's, and would be overwritten. Choose another out=.")


def write_page(page: Path, text: str) -> None:
    """Writes a page, and makes its folder if need be. It replaces nothing but an earlier page of this kind."""
    require_replaceable(page)
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        with write_whole(page) as file:
            file.write(text.encode())
    except OSError as error:
        raise InputError(f"Cannot write to {page}: {error.strerror}. Choose another out=.") from None
