"""The rules of the built-in English grammar. Importing this package adds them to `GRAMMAR`.

Each rule has a category, patterns in the syntax of `chart.py`, and a function that builds the phrase's meaning from
those of its parts. The function returns None to refuse the phrase, or a `Doubtful` to add to its cost. Of two readings
with the same cost, that of the earlier rule wins.
"""

from vqa_core.language.rules import (
    actions,
    clauses,
    closed_questions,
    noun_phrases,
    open_questions,
    places,
    predicates,
    relative_clauses,
)
from vqa_core.language.word_classes import GRAMMAR

__all__ = [
    "GRAMMAR",
    "actions",
    "clauses",
    "closed_questions",
    "noun_phrases",
    "open_questions",
    "places",
    "predicates",
    "relative_clauses",
]
