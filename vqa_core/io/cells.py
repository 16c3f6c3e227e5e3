"""The values in a table's cells, as text and as lists."""

import ast
import json
import math
import re
import warnings
from collections.abc import Mapping
from typing import NamedTuple

_WHOLE_NUMBER = re.compile(r"^(\d+)(?:\.0+|,0{1,2})$")
_NOT_TEXT = re.compile(r"\x1b\[[\d;]*m|\0")
"""Terminal colours, and the NULs that pad a fixed-width export."""
_ITEM_AND_GAP = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\w.]++|[}\]])(\s+(?=['"{\[\w-]))?""")


class Row(NamedTuple):
    """A row's `cells` by their columns' names. `place` says where it is in its file, as "row 3"."""

    place: str
    cells: Mapping[str, object]


def cell_text(value: object) -> str:
    """Returns a cell as text. It is empty for null and NaN, and `3` where a spreadsheet wrote 3.0."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    text = json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, dict | list) else str(value)
    storable = text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair
    return _WHOLE_NUMBER.sub(r"\1", _NOT_TEXT.sub("", storable).strip())


def cell_structure(value: object) -> object:
    """Returns the list or dict that JSON, Python or NumPy printed into a cell. Any other cell is returned as it is."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return value
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        pass
    with_commas = _ITEM_AND_GAP.sub(lambda item: f"{item[1]}," if item[2] else item[1], text)  # NumPy prints none
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(with_commas)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        is_bare_list = text.startswith("[") and "," in text
        return [item.strip() for item in text[1:-1].split(",")] if is_bare_list else value
