"""From a question's text to the words, and what the lexicon knows about each."""

import re
from collections.abc import Iterable, Iterator

from vqa_core.language.lexicon import Lexicon

PAD, UNKNOWN = "<pad>", "<unknown>"
_WORD = re.compile(r"\w+?(?=n't)|n't|'s\b|\w+(?:-\w+)*|[^\w\s]")
_LONGEST_PHRASE = 5
FORMS = 4
_ENDING = re.compile(r"(ing|ed|y|s)$")


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("\u2019", "'")) or [UNKNOWN]


def word_class(word: str) -> str:
    """What stands for a rare word: `<-ing>` for `juggling`."""
    if word.isdecimal():
        return "<digits>"
    return f"<-{ending[0]}>" if (ending := _ENDING.search(word)) else UNKNOWN


class TokenVocabulary:
    """Numbers for tokens. 0 is padding and 1 stands for every token that is not listed."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = list(dict.fromkeys([PAD, UNKNOWN, *tokens]))
        self.ids = {token: index for index, token in enumerate(self.tokens)}

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, token: str) -> int:
        return self.ids.get(token, 1)


class Tagger:
    """Finds the lexicon's phrases in a question, so that a rare word is read as others of its kind."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self._tags: dict[str, list[str]] = {}
        for name in sorted(lexicon.names):
            tags = ["name", *(f"is {category}" for category in sorted(lexicon.categories(name)))]
            self._add(name, [*tags, "category"] if name in lexicon.entries["categories"] else tags)
            if (plural := lexicon.plural(name)) not in lexicon.names:
                self._add(plural, [*tags, "plural"])
        for section in ("attributes", "relations"):
            for head, phrases in lexicon.entries[section].items():
                for phrase in phrases:
                    self._add(phrase, [section, f"{section} {head}"])
        self._first_words = {phrase.partition(" ")[0] for phrase in self._tags}
        spelt = (*self._tags, *(phrase for phrases in lexicon.entries["spellings"].values() for phrase in phrases))
        self._opening_words = {phrase.partition(" ")[0] for phrase in spelt if " " in phrase}
        self.tags = TokenVocabulary(["continues", *(tag for tags in self._tags.values() for tag in tags)])

    def _add(self, phrase: str, tags: list[str]) -> None:
        self._tags[phrase] = list(dict.fromkeys([*self._tags.get(phrase, ()), *tags]))

    def _phrases(self, words: list[str]) -> Iterator[str]:
        """The words, grouped from the left into the longest known phrases."""
        start = 0
        while start < len(words):
            end = min(start + _LONGEST_PHRASE, len(words)) if words[start] in self._opening_words else start + 1
            while end > start + 1 and self.lexicon.spelling(" ".join(words[start:end])) not in self._tags:
                end -= 1
            yield " ".join(words[start:end])
            start = end

    def forms(self, word: str) -> list[str]:
        """What a program may make of a word: itself, its singular, plural and participle. PAD where it has none."""
        if not word[0].isalnum():
            return [PAD] * FORMS
        singular = self.lexicon.singular(word) or word
        plural = self.lexicon.plural(word) if singular == word else word
        stems = (singular, singular[:-1], singular + singular[-1])
        participle = next((stem + "ing" for stem in stems if stem + "ing" in self._first_words), word)
        return [word, *(PAD if form == word else form for form in (singular, plural, participle))]

    def respell(self, text: str) -> list[str]:
        """The question's words in GQA's spelling, which is the one that programs use."""
        return " ".join(map(self.lexicon.spelling, self._phrases(split_words(text)))).split()

    def tag(self, words: list[str]) -> list[list[int]]:
        """The tag ids of each word."""
        return [
            [self.tags[tag] for tag in self._tags.get(phrase, [UNKNOWN]) + ["continues"] * (position > 0)]
            for phrase in self._phrases(words)
            for position in range(len(phrase.split()))
        ]
