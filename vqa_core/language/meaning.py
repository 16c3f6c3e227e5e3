"""What a sentence means, between its words and its program."""

from dataclasses import dataclass, replace

from vqa_core.language.english import LEXICON, LISTS


@dataclass(frozen=True)
class Amount:
    """A number of things, such as "at least two"."""

    comparison: str
    number: str


@dataclass(frozen=True)
class Thing:
    """A noun phrase. `determiner` is `the`, `a`, `all`, `both`, `no` or an amount."""

    name: str
    is_plural: bool = False
    claims: tuple["Meaning", ...] = ()
    determiner: str | Amount = "a"
    superlative: str = ""

    def that(self, claim: "Meaning") -> "Thing":
        """Returns the thing with one more claim in its description."""
        return replace(self, claims=(*self.claims, claim))

    def is_a(self, *categories: str) -> bool:
        """Whether its name, or that name's last word, is in one of the categories."""
        names = {LEXICON.lemma(self.name), LEXICON.lemma(self.name.rpartition(" ")[2])}
        if not names.isdisjoint(LISTS["person"]):
            names.add("person")
        above = {category for name in names for category in LEXICON.categories(name)}
        return not (names | above).isdisjoint(categories)

    @property
    def is_alive(self) -> bool:
        return self.is_a("person", "animal", "he", "she", "they")

    @property
    def is_worn(self) -> bool:
        return self.is_a("clothing", "footwear", "glasses", "jewelry")


@dataclass(frozen=True)
class Attribute:
    """The claim in "is red". `type` is empty unless programs name it, as they do `color`."""

    value: str
    type: str = ""


@dataclass(frozen=True)
class Posture:
    """The verb in "stands left of the sofa": the pose of a man, and nothing about a lamp."""

    value: str


@dataclass(frozen=True)
class Relation:
    """The claim in "is on the table". What it is claimed of is the relation's subject (`s`) or its object (`o`)."""

    text: str
    other: "Meaning"
    role: str = "s"


@dataclass(frozen=True)
class Operation:
    """A call of one of the user's own operations, from objects to objects."""

    name: str


@dataclass(frozen=True)
class Ranked:
    """The claim in "is the largest", and with `rivals`, in "is the largest animal"."""

    superlative: str
    rivals: Thing | None = None


@dataclass(frozen=True)
class And:
    """Joins things, claims or clauses. With no parts it claims nothing, as "in the photo" does."""

    parts: tuple["Meaning", ...] = ()


@dataclass(frozen=True)
class Or:
    parts: tuple["Meaning", ...]


@dataclass(frozen=True)
class Not:
    part: "Meaning"


@dataclass(frozen=True)
class Clause:
    """A claim about a subject: "the cup is red"."""

    subject: Thing
    claim: "Meaning"


@dataclass(frozen=True)
class Exists:
    """The sentence "there is a red cup"."""

    thing: Thing


@dataclass(frozen=True)
class MoreOrFewer:
    """The sentence "there are more dogs than cats"."""

    comparison: str
    first: Thing
    second: Thing


@dataclass(frozen=True)
class Alike:
    """The sentence "the cup is the same color as the plate"."""

    type: str
    first: Thing
    second: Thing


@dataclass(frozen=True)
class Count:
    thing: Thing


@dataclass(frozen=True)
class Query:
    """Asks for a thing's `name`, or for a type of attribute."""

    thing: Thing
    type: str


@dataclass(frozen=True)
class Choice:
    """Asks which of some values of one type a thing has."""

    thing: Thing
    type: str
    options: tuple[str, ...]


type Claim = Attribute | Posture | Relation | Operation | Ranked
type Sentence = Clause | Exists | MoreOrFewer | Alike | Count | Query | Choice
type Meaning = Thing | Claim | Sentence | And | Or | Not


def both(first: Meaning, second: Meaning) -> And:
    """Joins two meanings with "and". A chain of them becomes one And."""
    rest = second.parts if isinstance(second, And) else (second,)
    return And((first, *rest))


def either(first: Meaning, second: Meaning) -> Or:
    """Joins two meanings with "or". A chain of them becomes one Or."""
    rest = second.parts if isinstance(second, Or) else (second,)
    return Or((first, *rest))


def members(meaning: Meaning) -> list[Meaning]:
    """Returns what is joined by "and" and "or", at any depth."""
    if isinstance(meaning, And | Or):
        return [member for part in meaning.parts for member in members(part)]
    return [meaning]
