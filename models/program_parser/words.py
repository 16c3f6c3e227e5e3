"""From a question's text to the words, and what the lexicon knows about each."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from vqa_core.language.lexicon import Lexicon

PAD = "<pad>"
UNKNOWN = "<unknown>"
PAD_ID = 0
UNKNOWN_ID = 1
FORMS = 4
"""How many forms of a word can be copied: itself, its singular, its plural and its participle."""
_WORD = re.compile(r"\w+?(?=n't)|n't|'s\b|\w+(?:-\w+)*|[^\w\s]")
_ENDING = re.compile(r"(ing|ed|y|s)$")
_LONGEST_PHRASE = 5
_CONTINUES = "continues"
"""The tag of a phrase's words after its first."""


def split_words(text: str) -> list[str]:
    """Returns a text's words and punctuation in lower case. An empty text is one unknown word."""
    return _WORD.findall(text.lower().replace("\u2019", "'")) or [UNKNOWN]


def word_class(word: str) -> str:
    """Returns the token that stands for a rare word: `<-ing>` for `juggling`."""
    if word.isdecimal():
        return "<digits>"
    ending = _ENDING.search(word)
    return f"<-{ending[0]}>" if ending else UNKNOWN


class TokenVocabulary:
    """Ids for tokens. The first is padding, and the second stands for every token that is not listed."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = list(dict.fromkeys([PAD, UNKNOWN, *tokens]))
        self.ids = {token: index for index, token in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, token: str) -> int:
        return self.ids.get(token, UNKNOWN_ID)


class Tagger:
    """Finds the lexicon's phrases in a question, so that a rare word is read as others of its kind."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self._tags_by_phrase: dict[str, list[str]] = {}
        self._add_names()
        self._add_section("attributes")
        self._add_section("relations")
        self.tags = TokenVocabulary([_CONTINUES, *chain.from_iterable(self._tags_by_phrase.values())])

        self._first_words = {phrase.partition(" ")[0] for phrase in self._tags_by_phrase}
        all_spellings = chain(self._tags_by_phrase, *lexicon.entries["spellings"].values())
        self._first_words_of_long_phrases = {phrase.partition(" ")[0] for phrase in all_spellings if " " in phrase}

    def respell(self, text: str) -> list[str]:
        """Returns the question's words in GQA's spelling, which is the one that programs use."""
        phrases = self._phrases(split_words(text))
        return " ".join(map(self.lexicon.spelling, phrases)).split()

    def tag(self, words: list[str]) -> list[list[int]]:
        """Returns the ids of each word's tags."""
        ids = []
        for phrase in self._phrases(words):
            phrase_ids = [self.tags[tag] for tag in self._tags_by_phrase.get(phrase, [UNKNOWN])]
            ids.append(phrase_ids)
            for _ in phrase.split()[1:]:
                ids.append([*phrase_ids, self.tags[_CONTINUES]])
        return ids

    def forms(self, word: str) -> list[str]:
        """Returns a word, its singular, its plural and its participle. A form that it lacks, or is already, is PAD."""
        if not word[0].isalnum():
            return [PAD] * FORMS
        singular = self.lexicon.singular(word) or word
        plural = self.lexicon.plural(word) if singular == word else word
        stems = (singular, singular[:-1], singular + singular[-1])
        participle = next((stem + "ing" for stem in stems if stem + "ing" in self._first_words), word)
        return [word, *(PAD if form == word else form for form in (singular, plural, participle))]

    def _add_names(self) -> None:
        """Tags each of the lexicon's names, and its plural, with its categories."""
        lexicon = self.lexicon
        for name in sorted(lexicon.names):
            tags = ["name", *(f"is {category}" for category in sorted(lexicon.categories(name)))]
            is_category = name in lexicon.entries["categories"]
            self._add(name, [*tags, "category"] if is_category else tags)
            plural = lexicon.plural(name)
            if plural not in lexicon.names:
                self._add(plural, [*tags, "plural"])

    def _add_section(self, section: str) -> None:
        """Tags each phrase in a section of the lexicon with that section and the entry that lists it."""
        for head, phrases in self.lexicon.entries[section].items():
            for phrase in phrases:
                self._add(phrase, [section, f"{section} {head}"])

    def _add(self, phrase: str, tags: list[str]) -> None:
        earlier = self._tags_by_phrase.get(phrase, [])
        self._tags_by_phrase[phrase] = list(dict.fromkeys([*earlier, *tags]))

    def _phrases(self, words: list[str]) -> Iterator[str]:
        """Yields the words, grouped from the left into the longest known phrases."""
        start = 0
        while start < len(words):
            longest = _LONGEST_PHRASE if words[start] in self._first_words_of_long_phrases else 1
            end = min(start + longest, len(words))
            while end > start + 1 and self.lexicon.spelling(" ".join(words[start:end])) not in self._tags_by_phrase:
                end -= 1
            yield " ".join(words[start:end])
            start = end
