"""The words that fill the templates: the lexicon's, and made-up ones that a parser can only copy."""

from random import Random

from vqa_core.language.lexicon import Lexicon, built_in_entries

Phrase = dict[str, str]
"""`text` goes into the question and `program` into the program. A template may ask for other fields."""

LEXICON = Lexicon(built_in_entries())
_SYLLABLES = [first + vowel + last for first in "bdfgklmnprtvz" for vowel in "aeiou" for last in ("", *"klmnprt")]
_PRONOUNS = ("he", "she", "they")


def _phrase(word: str) -> Phrase:
    return {"text": word, "program": word}


def _in_gqa_spelling(words: list[str]) -> list[str]:
    return [word for word in words if LEXICON.spelling(word) == word]


class Words:
    """Each public method is a slot of the templates. `[words]` in `templates.toml` explains the arguments."""

    def __init__(
        self, rng: Random, named_types: dict[str, float], untyped: list[str], compounding: list[str], skipped: list[str]
    ) -> None:
        self.rng, self.named_types = rng, named_types
        self.names = _in_gqa_spelling(sorted(LEXICON.names.difference(_PRONOUNS)))
        self.members = {
            category: [name for name in self.names if category in LEXICON.categories(name)]
            for category in LEXICON.entries["categories"]
        }
        self.relations = [word for words in LEXICON.entries["relations"].values() for word in words]
        self.types = dict.fromkeys(untyped, "")
        for kind in named_types:
            self.types = dict.fromkeys(LEXICON.listed("attributes", kind.lower()), kind) | self.types
        self.values = {
            kind: [word for word in words if word not in skipped] for kind, words in _attributes(compounding)
        }
        self.unnamed_types = [kind for kind in self.values if kind not in map(str.lower, named_types)]
        adjectives = {word for words in self.values.values() for word in words}
        modifiers = [*self.names, *(word for kind in compounding for word in LEXICON.listed("attributes", kind))]
        self.modifiers = [word for word in modifiers if word not in adjectives and " " not in word]

    def _named(self, name: str, plural: bool) -> Phrase:
        return _phrase(LEXICON.plural(name) if plural and not name.endswith("s") else name)

    def _member(self, category: str, plural: bool) -> Phrase:
        return self._named(self.rng.choice(self.members[category]), plural)

    def listed_name(self, plural: bool) -> Phrase:
        return self._named(self.rng.choice(self.names), plural)

    def person(self, plural: bool) -> Phrase:
        return self._member("person", plural)

    def garment(self, plural: bool) -> Phrase:
        return self._member(self.rng.choice(["clothing", "clothing", "footwear", "accessory"]), plural)

    def body_part(self, plural: bool) -> Phrase:
        return self._member("body part", plural)

    def venue(self, plural: bool) -> Phrase:
        return self._member("venue", plural)

    def listed_category(self, plural: bool) -> Phrase:
        name = self.rng.choice([name for name, members in self.members.items() if len(members) > 4])
        return self._named(name, plural) | {"program": name}

    def alternatives(self, plural: bool) -> Phrase:
        """Two members of one category."""
        category = self.rng.choice(["furniture", "animal", "device", "vehicle", "appliance", "clothing", "fruit"])
        first, second = self.rng.sample(self.members[category], 2)
        return {"category": category, "first": first, "second": second}

    def modifier(self, plural: bool) -> Phrase:
        """The first word of a compound name."""
        return _phrase(self.rng.choice(self.modifiers))

    def made_up(self, plural: bool) -> Phrase:
        return self._named("".join(self.rng.choices(_SYLLABLES, k=self.rng.randint(2, 3))), plural)

    def listed_relation(self, plural: bool) -> Phrase:
        return _phrase(self.rng.choice(self.relations))

    def participle(self, plural: bool) -> Phrase:
        """A relation without its object, as in "Is the train moving?"."""
        word = self.rng.choice([word for word in self.relations if word.endswith("ing") and " " not in word])
        return {"text": word, "program": f"{self.types.get(word, '')}: {word}"}

    def digits(self, plural: bool) -> Phrase:
        return _phrase(str(self.rng.randint(0, self.rng.choice([5, 10, 20, 999]))))

    def _value(self, kind: str) -> Phrase:
        """A `word` and its `rival`. The lexicon lists the commonest values of a type first."""
        words = self.values[kind.lower()]
        word = self.rng.choices(words, [1 / rank for rank in range(2, len(words) + 2)])[0]
        rival = self.rng.choice([other for other in words[: self.rng.choice([2, len(words)])] if other != word])
        own = self.types.get(word, "")
        shared = own if own == self.types.get(rival) else ""
        fields = {"word": word, "rival": rival, "type": own, "asked": kind.lower()}
        return fields | {"text": word, "program": f"{own}: {word}", "choice": f"{shared}: {word}|{rival}"}

    def value(self, plural: bool) -> Phrase:
        """Of any type but colour."""
        kinds, weights = zip(*self.named_types.items(), strict=True)
        is_named = self.rng.random() < 0.6
        return self._value(self.rng.choices(kinds, weights)[0] if is_named else self.rng.choice(self.unnamed_types))

    def measure(self, plural: bool) -> Phrase:
        """Of a type that questions call by its name."""
        return self._value(self.rng.choice(["color", "color", "size", "size", "shape", "length", "height", "width"]))

    def color(self, plural: bool) -> Phrase:
        return self._value("color")

    def material(self, plural: bool) -> Phrase:
        word, rival = self.rng.sample(self.values["material"], 2)
        return {"text": word, "word": word, "rival": rival, "program": f"material: {word}"}

    def action(self, plural: bool) -> Phrase:
        return self._value(self.rng.choice(["pose", "activity", "sportActivity"]))

    def weather(self, plural: bool) -> Phrase:
        return self._value("weather")


def _attributes(left_out: list[str]) -> list[tuple[str, list[str]]]:
    types = LEXICON.entries["attributes"].items()
    return [(kind, _in_gqa_spelling(words)) for kind, words in types if kind not in left_out]
