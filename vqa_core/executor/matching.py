"""How far a label in a scene bears out a word in a program, from 0 to 1. One half and more counts as true."""

from functools import cache, lru_cache, partial
from typing import NamedTuple

from vqa_core.executor.box_relations import read_relation
from vqa_core.executor.spatial import RULES, Rule
from vqa_core.language.lexicon import Lexicon

SAME, ENTAILED, RELATED, DISTANT = 1.0, 0.95, 0.4, 0.1
ANYTHING = ("_", "this", "it", "thing", "object")
DOING = ("activity", "pose", "sportactivity")
"""The types that "What is he doing?" may ask for."""
_GENERAL_RELATIONS = ("on", "in", "near", "above", "below", "behind", "in front of")


class _Noun(NamedTuple):
    """What the lexicon says of a name. `also_called` has its synonyms and those of the categories `above` it."""

    lemma: str
    last_word: str
    above: frozenset[str]
    synonyms: set[str]
    also_called: set[str]
    lookalikes: set[str]


class Matcher:
    """Compares the words of a program with the labels of a scene.

    All of this follows from the words alone, so it is remembered from one question to the next.
    """

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        remember = lru_cache(maxsize=1 << 18)
        self.noun = remember(self._noun)
        self.name_fit = lru_cache(maxsize=1 << 12)(lambda asked: cache(partial(self.name, asked)))
        """`name` for one asked name. Its own small table is quicker to look in than one of all pairs."""
        self.precision = remember(self._precision)
        self.attribute = remember(self._attribute)
        self.typed = remember(self._typed)
        self.implications = remember(self._implications)
        self.implied = remember(self._implied)
        self.rivals = remember(self._rivals)
        self.relation = remember(self._relation)
        self.family = remember(self._family)
        self.rule = remember(self._rule)
        self.relation_text = remember(partial(read_relation, lexicon=lexicon))
        self.suits = remember(self._suits)

    def _noun(self, name: str) -> _Noun:
        lexicon = self.lexicon
        lemma = lexicon.lemma(name)
        above = lexicon.categories(lemma)
        return _Noun(
            lemma,
            lemma.rpartition(" ")[2],
            above,
            synonyms=lexicon.entries_with("synonyms", lemma),
            also_called={word for each in (lemma, *above) for word in lexicon.entries_with("synonyms", each)},
            lookalikes=lexicon.entries_with("lookalikes", lemma),
        )

    def name(self, asked: str, label: str) -> float:
        """Returns how far an object's label bears out the name that was asked for."""
        if asked == label or asked in ANYTHING:
            return SAME
        wanted, seen = self.noun(asked), self.noun(label)
        if not wanted.synonyms.isdisjoint(seen.also_called):
            return ENTAILED
        if (
            seen.lemma in wanted.above
            or wanted.last_word == seen.last_word
            or not wanted.lookalikes.isdisjoint(seen.lookalikes)
            or (seen.lemma == "child" and wanted.lemma in ("he", "she", "they"))
        ):
            return RELATED
        return 0.0 if wanted.above.isdisjoint(seen.above) else DISTANT

    def _precision(self, name: str) -> float:
        """Returns how good an answer a name is. Asked what something is, `broccoli` is a better answer than `food`."""
        return RELATED if self.noun(name).lemma in self.lexicon.listed("answers", "vague") else 1.0

    def _attribute(self, asked: str, label: str) -> float:
        """Returns how far an attribute in the scene bears out the one that was asked for."""
        if asked == label:
            return SAME
        asked, label = self.lexicon.spelling(asked), self.lexicon.spelling(label)
        if self.lexicon.are_together("synonyms", asked, label):
            return ENTAILED
        return RELATED if set(asked.split()) & set(label.split()) else 0.0

    def _typed(self, kind: str) -> dict[str, float]:
        """Returns the attributes that answer a question about one type, and how well."""
        own = dict.fromkeys(self.lexicon.listed("attributes", kind), SAME)
        near = DOING if own and kind in DOING else ()
        return {value: RELATED for other in near for value in self.lexicon.listed("attributes", other)} | own

    def _implications(self, name: str) -> list[str]:
        """Returns the attributes and places that go without saying for a name."""
        return [value for value in self.lexicon.entries["implies"] if self.lexicon.is_among(name, "implies", value)]

    def _implied(self, kind: str, name: str) -> dict[str, float]:
        """Returns the values of one type that a name implies, with their weights."""
        return {value: ENTAILED for value in self.implications(name) if self.typed(kind).get(value) == SAME}

    def _rivals(self, kind: str, value: str) -> frozenset[str]:
        """Returns the values of a type, or without one, of the value's own types."""
        kinds = (kind,) if kind else self.lexicon.heads("attributes", value)
        return frozenset(rival for each in kinds for rival in self.lexicon.listed("attributes", each))

    def _relation(self, asked: str, label: str) -> tuple[float, float]:
        """Returns the match with an edge that points the same way as the question, and with one that points back."""
        converses = (*self.lexicon.listed("converses", label), *self.lexicon.heads("converses", label))
        backward = max((self._forward_relation(asked, converse) for converse in converses), default=0.0)
        return self._forward_relation(asked, label), ENTAILED * backward

    def _forward_relation(self, asked: str, label: str) -> float:
        """Returns how far an edge's label bears out the relation that was asked for, read the same way round."""
        if asked == label:
            return SAME
        is_synonym = self.lexicon.are_together("synonyms", asked, label)
        is_narrower = asked in self.lexicon.heads("entailed", label)
        adds_a_verb = asked in _GENERAL_RELATIONS and label.endswith(" " + asked)
        if is_synonym or is_narrower or adds_a_verb:
            return ENTAILED
        return RELATED if self.family(asked) == self.family(label) else 0.0

    def _suits(self, relation: str, role: str, name: str) -> float:
        """Returns how likely a name is to be what an open question about a relation is after, in its `role`."""
        if role == "o" and self.lexicon.listed("objects", relation):
            return SAME if self.lexicon.is_among(name, "objects", relation) else DISTANT
        return RELATED if self.lexicon.is_among(name, "answers", "incidental") else SAME

    def _family(self, relation: str) -> str:
        """Returns the head of a relation's family in the lexicon, or the relation itself."""
        return next(iter(self.lexicon.heads("relations", relation)), relation)

    def _rule(self, relation: str) -> Rule | None:
        """Returns the exact rule of a relation whose meaning is geometry."""
        return RULES.get(next(iter(self.lexicon.heads("geometry", relation)), relation))

    def is_spatial(self, relation: str) -> bool:
        """Whether a relation has a geometric rule, such as "near" or "larger than", or is "behind" or "in front of"."""
        return self.rule(relation) is not None or self.relation_text(relation).relation == "behind"
