"""The words that fill the templates: the lexicon's, and made-up ones that a parser can only copy."""

from random import Random

from vqa_core.language.english import LEXICON, LISTS

Filling = dict[str, str]
"""What fills a slot. `text` goes into the question and `program` into the program. A template may ask for more."""
_SYLLABLES = [first + vowel + last for first in "bdfgklmnprtvz" for vowel in "aeiou" for last in ("", *"klmnprt")]


def _filling(word: str) -> Filling:
    """Returns a word that is written alike in the question and in the program."""
    return {"text": word, "program": word}


def _in_gqa_spelling(words: list[str]) -> list[str]:
    return [word for word in words if LEXICON.spelling(word) == word]


class Words:
    """Draws words for the templates. Each public method fills the slot of its name, in the singular or the `plural`.

    `[words]` in `templates.toml` explains the arguments.
    """

    def __init__(
        self, rng: Random, named_types: dict[str, float], untyped: list[str], compounding: list[str], skipped: list[str]
    ) -> None:
        self.rng = rng
        self.named_types = named_types
        self.names = _in_gqa_spelling(sorted(LEXICON.names.difference(LISTS["pronoun"])))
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

    def _named(self, name: str, plural: bool) -> Filling:
        return _filling(LEXICON.plural(name) if plural and not name.endswith("s") else name)

    def _member(self, category: str, plural: bool) -> Filling:
        return self._named(self.rng.choice(self.members[category]), plural)

    def listed_name(self, plural: bool) -> Filling:
        return self._named(self.rng.choice(self.names), plural)

    def person(self, plural: bool) -> Filling:
        return self._member("person", plural)

    def garment(self, plural: bool) -> Filling:
        return self._member(self.rng.choice(["clothing", "clothing", "footwear", "accessory"]), plural)

    def body_part(self, plural: bool) -> Filling:
        return self._member("body part", plural)

    def venue(self, plural: bool) -> Filling:
        return self._member("venue", plural)

    def listed_category(self, plural: bool) -> Filling:
        """Draws a category with more than four members. The program has it in the singular."""
        name = self.rng.choice([name for name, members in self.members.items() if len(members) > 4])
        return self._named(name, plural) | {"program": name}

    def alternatives(self, plural: bool) -> Filling:
        """Draws a `category` and two of its members, `first` and `second`."""
        category = self.rng.choice(["furniture", "animal", "device", "vehicle", "appliance", "clothing", "fruit"])
        first, second = self.rng.sample(self.members[category], 2)
        return {"category": category, "first": first, "second": second}

    def modifier(self, plural: bool) -> Filling:
        """Draws the first word of a compound name."""
        return _filling(self.rng.choice(self.modifiers))

    def made_up(self, plural: bool) -> Filling:
        """Draws a name of two or three random syllables."""
        return self._named("".join(self.rng.choices(_SYLLABLES, k=self.rng.randint(2, 3))), plural)

    def listed_relation(self, plural: bool) -> Filling:
        return _filling(self.rng.choice(self.relations))

    def participle(self, plural: bool) -> Filling:
        """Draws a relation without its object, as in "Is the train moving?"."""
        word = self.rng.choice([word for word in self.relations if word.endswith("ing") and " " not in word])
        return {"text": word, "program": f"{self.types.get(word, '')}: {word}"}

    def digits(self, plural: bool) -> Filling:
        return _filling(str(self.rng.randint(0, self.rng.choice([5, 10, 20, 999]))))

    def _value(self, kind: str) -> Filling:
        """Draws a `word` of one attribute type, and a `rival` to it. The lexicon lists the commonest values first."""
        words = self.values[kind.lower()]
        word = self.rng.choices(words, [1 / rank for rank in range(2, len(words) + 2)])[0]
        pool_size = self.rng.choice([2, len(words)])
        rival = self.rng.choice([other for other in words[:pool_size] if other != word])
        own_type = self.types.get(word, "")
        shared_type = own_type if own_type == self.types.get(rival) else ""
        return {
            "text": word,
            "program": f"{own_type}: {word}",
            "choice": f"{shared_type}: {word}|{rival}",
            "word": word,
            "rival": rival,
            "type": own_type,
            "asked": kind.lower(),
        }

    def value(self, plural: bool) -> Filling:
        """Draws an attribute of any type but colour."""
        kinds, weights = zip(*self.named_types.items(), strict=True)
        is_named = self.rng.random() < 0.6
        return self._value(self.rng.choices(kinds, weights)[0] if is_named else self.rng.choice(self.unnamed_types))

    def measure(self, plural: bool) -> Filling:
        """Draws an attribute of a type that questions call by its name, such as size."""
        return self._value(self.rng.choice(["color", "color", "size", "size", "shape", "length", "height", "width"]))

    def color(self, plural: bool) -> Filling:
        return self._value("color")

    def material(self, plural: bool) -> Filling:
        word, rival = self.rng.sample(self.values["material"], 2)
        return {"text": word, "word": word, "rival": rival, "program": f"material: {word}"}

    def action(self, plural: bool) -> Filling:
        return self._value(self.rng.choice(["pose", "activity", "sportActivity"]))

    def weather(self, plural: bool) -> Filling:
        return self._value("weather")


def _attributes(left_out: list[str]) -> list[tuple[str, list[str]]]:
    """Returns each attribute type with its values, but for the types that are `left_out`."""
    types = LEXICON.entries["attributes"].items()
    return [(kind, _in_gqa_spelling(words)) for kind, words in types if kind not in left_out]
