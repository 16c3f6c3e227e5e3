"""Which column of a user's table holds which field. The usual names are in columns.toml."""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

from vqa_core.errors import InputError, did_you_mean, require_choice

USUAL_NAMES = tomllib.loads(Path(__file__).with_name("columns.toml").read_text(encoding="utf-8"))
NO_COLUMN = "none"
"""As a column's name in an option, it says that no column holds the field."""


@lru_cache(maxsize=1024)
def plain_name(name: str) -> str:
    """Returns one spelling for `Question ID`, `question_id`, `questionId`, and a repeat of them, `question_id.1`."""
    without_repeat = re.sub(r"\.\d+$", "", name)
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", without_repeat).casefold())


class Fields:
    """The fields of one kind of table.

    `kind` is a section of columns.toml. `named` has the columns that the user named under `option`. A row is the
    header if it has a column for all fields of one of the sets in `header`.
    """

    def __init__(
        self, kind: str, header: Collection[Collection[str]], option: str, named: Mapping[str, object] | None = None
    ) -> None:
        self.header = header
        self.option = option
        self.ranks: dict[str, list[list[str]]] = USUAL_NAMES[kind]
        self.named = {field: str(name) for field, name in (named or {}).items() if name is not None}
        for field in self.named:
            require_choice(option, field, self.ranks)

    def columns(self, field: str, names: Collection[str]) -> list[str]:
        """Returns those of `names` that may hold the field: the one that the user named, or those of the best rank."""
        if field in self.named:
            return self._named_columns(field, names)
        taken = {name for other in self.named for name in self._named_columns(other, names)}
        free = [name for name in names if name not in taken]
        for rank in self.ranks[field]:
            found = [name for usual in rank for name in free if plain_name(name) == plain_name(usual)]
            if found:
                return found
        return []

    def _named_columns(self, field: str, names: Collection[str]) -> list[str]:
        """Returns the column that the user named for a field, or else those that are spelt nearly so."""
        wanted = self.named[field]
        if wanted in names:
            return [wanted]
        return [name for name in names if plain_name(name) == plain_name(wanted)]

    def is_header(self, names: Collection[str]) -> bool:
        """Whether a row with these cells has a column for each field that the table needs."""
        return any(all(self.columns(field, names) for field in needed) for needed in self.header)

    def check(self, where: object, names: Collection[str]) -> None:
        """Refuses a table that lacks a column which the user named, or one which it needs."""
        listed = f"Its columns are {', '.join(names)[:300]}."
        for field, name in self.named.items():
            if name.lower() != NO_COLUMN and not self.columns(field, names):
                hint = did_you_mean(name, names)
                raise InputError(f"{self.option}.{field}={name}: {where} has no such column. {listed}{hint}")
        if not self.is_header(names):
            needed = next(iter(self.header))
            raise self.lacking(where, next(field for field in needed if not self.columns(field, names)), names)

    def lacking(self, where: object, field: str, names: Collection[str]) -> InputError:
        """Returns the error for a table that has no column for a field."""
        return InputError(
            f"{where} has no column for the {field}. Its columns are {', '.join(names)[:300]}. "
            f"Name the right one with {self.option}.{field}=NAME."
        )

    def ambiguous(self, where: object, field: str, first: str, second: str) -> InputError:
        """Returns the error for two columns that may both hold a field."""
        return InputError(
            f"{where}: both `{first}` and `{second}` may be the {field}, and they differ. "
            f"Name the right one with {self.option}.{field}=NAME."
        )
