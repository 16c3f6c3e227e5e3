"""Shows a page in a notebook's cell."""

import html

LARGEST_PAGE = 8_000_000
"""In bytes. A notebook stores what it shows, and a larger page would make it slow to open."""


def framed(page: str, height: int = 36) -> str:
    """Returns a frame of `height` rem with the page in it, which cannot reach the notebook around it."""
    style = f"width: 100%; height: {height}rem; border: 0; resize: vertical"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def as_text(text: str) -> str:
    """Returns HTML that shows a text as it is."""
    return f'<pre style="white-space: pre-wrap">{html.escape(text)}</pre>'
