"""How far a label in a scene bears out a word in a program, from 0 to 1. One half and more counts as true."""

from functools import lru_cache

from vqa_core.lexicon import Lexicon

SAME, ENTAILED, RELATED, DISTANT = 1.0, 0.95, 0.4, 0.1
ANYTHING = ("_", "this", "it", "thing", "object")
_GENERAL_RELATIONS = ("on", "in", "near", "above", "below", "behind", "in front of")


class Matcher:
    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        remember = lru_cache(maxsize=1 << 18)
        self.name = remember(self._name)
        self.attribute = remember(self._attribute)
        self.relation = remember(self._relation)
        self.is_among = remember(lexicon.is_among)
        self.suits = remember(self._suits)

    def _name(self, asked: str, label: str) -> float:
        if asked == label or asked in ANYTHING:
            return SAME
        lexicon = self.lexicon
        asked, label = lexicon.lemma(asked), lexicon.lemma(label)
        above_asked, above_label = lexicon.categories(asked), lexicon.categories(label)
        if any(lexicon.are_together("synonyms", asked, name) for name in (label, *above_label)):
            return ENTAILED
        if label in above_asked or asked.rpartition(" ")[2] == label.rpartition(" ")[2]:
            return RELATED
        if lexicon.are_together("lookalikes", asked, label):
            return RELATED
        if asked in ("he", "she", "they") and label in above_asked | {"child"}:
            return RELATED
        return DISTANT if above_asked & above_label else 0.0

    def _attribute(self, asked: str, label: str) -> float:
        if asked == label:
            return SAME
        asked, label = self.lexicon.spelling(asked), self.lexicon.spelling(label)
        if self.lexicon.are_together("synonyms", asked, label):
            return ENTAILED
        return RELATED if set(asked.split()) & set(label.split()) else 0.0

    def _relation(self, asked: str, label: str) -> tuple[float, float]:
        """The match with an edge that points the same way as the question, and with one that points back."""
        converses = (*self.lexicon.listed("converses", label), *self.lexicon.heads("converses", label))
        backward = max((self._forward_relation(asked, converse) for converse in converses), default=0.0)
        return self._forward_relation(asked, label), ENTAILED * backward

    def _forward_relation(self, asked: str, label: str) -> float:
        if asked == label:
            return SAME
        if self.lexicon.are_together("synonyms", asked, label) or (
            asked in _GENERAL_RELATIONS and label.endswith(" " + asked)
        ):
            return ENTAILED
        return RELATED if self.layout(asked) == self.layout(label) else 0.0

    def _suits(self, relation: str, role: str, name: str) -> float:
        """How likely a name is to be what an open question about a relation is after, as its subject or object."""
        if role == "o" and self.lexicon.listed("objects", relation):
            return SAME if self.is_among(name, "objects", relation) else DISTANT
        return RELATED if self.is_among(name, "answers", "incidental") else SAME

    def layout(self, relation: str) -> str:
        return next(iter(self.lexicon.heads("relations", relation)), relation)
