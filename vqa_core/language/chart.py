"""A small chart parser for weighted rules. It knows nothing of English.

A rule's pattern is a row of symbols:

    is|are      one of these words
    <thing>     a phrase of that category, whose meaning is passed to the rule's function
    [filler]    the same, and its meaning is not passed

A symbol that ends in `?` is optional, and passes None when it is absent. No rule may start with its own category.
A reading's cost is the sum of its rules' costs, and the cheapest reading is the likeliest.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

READINGS_PER_SPAN = 5


@dataclass(frozen=True)
class Doubtful:
    """A meaning with an added cost. A rule's function returns a meaning, one of these, or None to refuse the phrase."""

    meaning: Hashable
    cost: float


class Match(NamedTuple):
    """One reading of the words from `start` up to `end`."""

    category: str
    start: int
    end: int
    meaning: Hashable
    cost: float = 0.0
    parts: tuple["Match", ...] = ()


type _PartialMatch = tuple[int, tuple[Match, ...], tuple[Hashable, ...]]
"""Where a partly matched pattern ends, its phrases, and the meanings that it passes on."""


class _Symbol(NamedTuple):
    """An item of a pattern: a `category` of phrases, or else one of some `words`."""

    category: str
    words: frozenset[str]
    is_passed: bool
    is_optional: bool


class _Rule(NamedTuple):
    symbols: tuple[_Symbol, ...]
    build: Callable[..., Hashable]
    cost: float


class _WordClass(NamedTuple):
    """A category whose phrases are looked up whole."""

    look_up: Callable[[str], Hashable]
    longest: int


def _symbol(written: str) -> _Symbol:
    """Parses one item of a pattern."""
    bare = written.removesuffix("?")
    is_optional = bare != written
    if bare[0] in "<[":
        return _Symbol(bare[1:-1], frozenset(), bare[0] == "<", is_optional)
    return _Symbol("", frozenset(bare.split("|")), False, is_optional)


def _table(meanings: Mapping[str, Hashable]) -> _WordClass:
    """Returns the word class that has just these phrases."""
    return _WordClass(meanings.get, max((len(phrase.split()) for phrase in meanings), default=0))


class Grammar:
    """The rules and the word classes, by their categories."""

    def __init__(self) -> None:
        self.rules: dict[str, list[_Rule]] = defaultdict(list)
        self.word_classes: dict[str, _WordClass] = {}

    def add_table(self, category: str, meanings: Mapping[str, Hashable]) -> None:
        """Adds a category whose phrases are listed with their meanings."""
        self.word_classes[category] = _table(meanings)

    def word_class[Build: Callable[..., Hashable]](self, category: str, longest: int = 1) -> Callable[[Build], Build]:
        """Registers a function that gives the meaning of a phrase of up to `longest` words."""

        def register(look_up: Build) -> Build:
            self.word_classes[category] = _WordClass(lru_cache(maxsize=1 << 16)(look_up), longest)
            return look_up

        return register

    def rule[Build: Callable[..., Hashable]](
        self, category: str, *patterns: str, cost: float = 0.0
    ) -> Callable[[Build], Build]:
        """Registers a function that builds a phrase's meaning from those of its parts."""

        def register(build: Build) -> Build:
            for pattern in patterns:
                self.rules[category].append(_Rule(tuple(map(_symbol, pattern.split())), build, cost))
            return build

        return register

    def alias(self, category: str, *patterns: str, cost: float = 0.0) -> None:
        """Adds patterns that mean what their one passed symbol means."""
        self.rule(category, *patterns, cost=cost)(lambda meaning: meaning)


class Chart:
    """The readings of one sentence. `tables` are word classes that hold for this sentence only."""

    def __init__(self, grammar: Grammar, words: tuple[str, ...], tables: Mapping[str, Mapping[str, Hashable]]) -> None:
        self.rules = grammar.rules
        self.words = words
        self.word_classes = grammar.word_classes | {name: _table(table) for name, table in tables.items()}
        self._found: dict[tuple[str, int], list[Match]] = {}

    def whole(self, category: str) -> list[Match]:
        """Returns the readings that account for every word, cheapest first."""
        return [match for match in self._matches(category, 0) if match.end == len(self.words)]

    def _matches(self, category: str, start: int) -> list[Match]:
        """Returns the best readings of a category that begin at the word `start`, wherever they end."""
        if start == len(self.words):
            return []
        if (category, start) not in self._found:
            find = self._looked_up if category in self.word_classes else self._built
            self._found[category, start] = _cheapest(list(find(category, start)))
        return self._found[category, start]

    def _looked_up(self, category: str, start: int) -> Iterator[Match]:
        """Yields the phrases of a word class that begin at `start`."""
        look_up, longest = self.word_classes[category]
        for end in range(start + 1, min(start + longest, len(self.words)) + 1):
            meaning = look_up(" ".join(self.words[start:end]))
            if meaning is not None:
                yield _match(category, start, end, meaning, 0.0, ())

    def _built(self, category: str, start: int) -> Iterator[Match]:
        """Yields the phrases that a category's rules build from `start` on."""
        for rule in self.rules[category]:
            for end, parts, passed in self._partial_matches(rule.symbols, start):
                meaning = rule.build(*passed)
                if meaning is not None:
                    cost = rule.cost + sum(part.cost for part in parts)
                    yield _match(category, start, end, meaning, cost, parts)

    def _partial_matches(self, symbols: tuple[_Symbol, ...], start: int) -> list[_PartialMatch]:
        """Returns every way to match the symbols one after another, from the word `start` on."""
        rows: list[_PartialMatch] = [(start, (), ())]
        for symbol in symbols:
            longer: list[_PartialMatch] = []
            for end, parts, passed in rows:
                if symbol.is_optional:
                    longer.append((end, parts, (*passed, None) if symbol.is_passed else passed))
                if symbol.category:
                    for part in self._matches(symbol.category, end):
                        meanings = (*passed, part.meaning) if symbol.is_passed else passed
                        longer.append((part.end, (*parts, part), meanings))
                elif end < len(self.words) and self.words[end] in symbol.words:
                    longer.append((end + 1, parts, passed))
            rows = longer
            if not rows:
                break
        return rows


def _match(category: str, start: int, end: int, meaning: Hashable, cost: float, parts: tuple[Match, ...]) -> Match:
    """Returns a Match. If the meaning is Doubtful, it is unwrapped and its cost is added."""
    if isinstance(meaning, Doubtful):
        return Match(category, start, end, meaning.meaning, cost + meaning.cost, parts)
    return Match(category, start, end, meaning, cost, parts)


def _cheapest(matches: list[Match]) -> list[Match]:
    """Keeps a few distinct meanings for each end, so that the work stays polynomial in the sentence's length."""
    if len(matches) < 2:
        return matches
    kept = []
    meanings: dict[int, list[Hashable]] = defaultdict(list)
    for match in sorted(matches, key=lambda match: match.cost):
        seen = meanings[match.end]
        if len(seen) < READINGS_PER_SPAN and match.meaning not in seen:
            seen.append(match.meaning)
            kept.append(match)
    return kept
