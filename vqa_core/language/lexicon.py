"""What words mean to the executor: categories, plurals, attribute types and relations."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from vqa_core.errors import InputError, did_you_mean
from vqa_core.io.text import read_text
from vqa_core.program import Step
from vqa_core.question import Question

Entries = dict[str, dict[str, list[str]]]
"""Section, then head word, then the words listed under it: the layout of `lexicon.toml`."""

SECTIONS = (
    "categories",
    "plurals",
    "spellings",
    "synonyms",
    "lookalikes",
    "rivals",
    "attributes",
    "implies",
    "comparatives",
    "relations",
    "geometry",
    "entailed",
    "converses",
    "answers",
    "objects",
)
SCENE_CATEGORIES = {"place": "venue", "room": "room"}
"""GQA marks a scene's place or room as one of its objects. These categories say which objects can be."""


def read_entries(path: Path) -> Entries:
    """Reads a lexicon file. Words are listed in one comma-separated string, or in an array."""
    try:
        sections = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    entries: Entries = {}
    for section, table in sections.items():
        if section not in SECTIONS or not isinstance(table, dict):
            hint = did_you_mean(section, SECTIONS)
            raise InputError(f"{path}: '{section}' is not one of the tables {', '.join(SECTIONS)}.{hint}")
        entries[section] = {}
        for head, listed in table.items():
            words = listed.split(",") if isinstance(listed, str) else listed
            if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
                raise InputError(f'{path}: [{section}] {head} must list words, as in "cup, mug".')
            entries[section][head.lower()] = [" ".join(word.lower().split()) for word in words if word.strip()]
    return entries


def _heads_by_word(table: Mapping[str, list[str]]) -> dict[str, tuple[str, ...]]:
    """Inverts a section: returns, for each word, the heads that list it."""
    heads = defaultdict(list)
    for head, words in table.items():
        for word in words:
            heads[word].append(head)
    return {word: tuple(found) for word, found in heads.items()}


def _typed_words(step: Step, answer: str | None) -> tuple[str, list[str]]:
    """Returns the type that a step asks for or tests, with the words that it shows to be of that type, if any."""
    if step.family == "query" and answer:
        return step.argument.lower(), [answer]
    if step.family in ("filter", "verify", "choose") and step.has_argument:
        return step.qualifier.lower(), step.value.split("|")
    return "", []


def _sorted_section(table: Mapping[str, set[str]]) -> dict[str, list[str]]:
    return {head: sorted(words) for head, words in table.items() if words}


class Lexicon:
    """The union of several sets of entries, indexed for look-up."""

    def __init__(self, *sources: Entries) -> None:
        self.entries: Entries = {section: {} for section in SECTIONS}
        for source in sources:
            for section, table in source.items():
                for head, words in table.items():
                    merged = self.entries[section]
                    merged[head] = list(dict.fromkeys([*merged.get(head, ()), *words]))
        self._heads = {section: _heads_by_word(table) for section, table in self.entries.items()}
        self.names = {*self.entries["categories"], *self._heads["categories"]}
        self._ancestors: dict[str, frozenset[str]] = {}

    def heads(self, section: str, word: str) -> tuple[str, ...]:
        """Returns the heads that list a word: `heads("attributes", "red")` is `("color",)`."""
        return self._heads[section].get(word, ())

    def listed(self, section: str, head: str) -> list[str]:
        """Returns the words under a head, or none: `listed("attributes", "color")` has `red`."""
        return self.entries[section].get(head, [])

    def spelling(self, phrase: str) -> str:
        """Returns GQA's own way to write a phrase: `airplane` for `plane`."""
        heads = self._heads["spellings"].get(phrase)
        return heads[0] if heads else phrase

    def singular(self, name: str) -> str:
        """Returns a name's singular. One that the lexicon lists as it is, such as `glasses`, stays as it is.

        This is not left to `inflect`, which makes `glass` of `glasses` and `bu` of `bus`, and takes a second to import.
        """
        if name in self.names:
            return name
        first, space, last = name.rpartition(" ")
        irregular = self.heads("plurals", last)
        if irregular:
            return first + space + irregular[0]
        if not name.endswith("s") or name.endswith("ss"):
            return name
        stems = (name[:-1], name.removesuffix("es"), name.removesuffix("ies") + "y")
        return next((stem for stem in stems if stem in self.names), stems[0])

    def plural(self, name: str) -> str:
        first, space, last = name.rpartition(" ")
        irregular = self.listed("plurals", last)
        if irregular:
            return first + space + irregular[0]
        if name.endswith(("s", "x", "ch", "sh")):
            return name + "es"
        if name.endswith("y") and name[-2:-1] not in "aeou":
            return name[:-1] + "ies"
        return name + "s"

    def lemma(self, name: str) -> str:
        """Returns a name in GQA's spelling and in the singular."""
        return self.singular(self.spelling(name))

    def categories(self, name: str) -> frozenset[str]:
        """Returns every category above a name: for `puppies`, `dog` and `animal`."""
        if name not in self._ancestors:
            found: set[str] = set()
            frontier = {self.lemma(name)}
            while frontier:
                frontier = {head for word in frontier for head in self.heads("categories", word)} - found
                found |= frontier
            self._ancestors[name] = frozenset(found)
        return self._ancestors[name]

    def is_among(self, name: str, section: str, head: str) -> bool:
        """Whether an entry lists a name, or a category above it."""
        return not {self.lemma(name), *self.categories(name)}.isdisjoint(self.listed(section, head))

    def entries_with(self, section: str, word: str) -> set[str]:
        """Returns a word together with the heads that list it."""
        return {word, *self.heads(section, word)}

    def are_together(self, section: str, first: str, second: str) -> bool:
        """Whether two words are the same, one lists the other, or a head lists both."""
        return not self.entries_with(section, first).isdisjoint(self.entries_with(section, second))

    def learn(self, questions: Iterable[Question]) -> Entries:
        """Returns the attribute values and category members that questions' programs show, and this lexicon lacks."""
        attributes: dict[str, set[str]] = defaultdict(set)
        members: dict[str, set[str]] = defaultdict(set)
        for question in questions:
            subject = ""
            for step in question.program or ():
                if step.family in ("select", "relate"):
                    subject = step.name
                    continue
                kind, words = _typed_words(step, question.answer)
                if kind in SCENE_CATEGORIES:
                    subject = SCENE_CATEGORIES[kind] if subject == "scene" else kind
                    kind = "name"
                if kind == "name" and step.family == "query" and subject in self.entries["categories"]:
                    name = self.lemma(words[0])
                    if self._is_new_member(name, subject):
                        members[subject].add(name)
                elif kind not in ("", "name", "rel", "hposition", "vposition"):
                    attributes[kind] |= set(words) - set(self.listed("attributes", kind))
        return {"attributes": _sorted_section(attributes), "categories": _sorted_section(members)}

    def _is_new_member(self, name: str, category: str) -> bool:
        """Whether a name is not yet in a category, and can be put there without making a circle."""
        return category not in {name, *self.categories(name)} and name not in self.categories(category)


@cache
def built_in_entries() -> Entries:
    return read_entries(Path(__file__).with_name("lexicon.toml"))
