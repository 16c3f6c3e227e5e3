"""Brings a question's words into the form in which they are compared with a program's."""

import re
from functools import cache
from pathlib import Path

from vqa_core.language.english import LEXICON, TABLES, listed_verbs
from vqa_core.language.word_file import WordFile

WORDS = WordFile(Path(__file__).with_name("words.toml"))
_CASUAL = TABLES["casual"] | WORDS.tables["casual"]
_NUMBERS = TABLES["number"] | WORDS.tables["number"]
_WORD = re.compile(r"n't|o'clock|'[sd]\b|\w+(?:-\w+)*")


@cache
def stem(word: str) -> str:
    """Returns what a word's forms share: `rid` for "rides" and "riding", and `2` for "two"."""
    verb = listed_verbs().get(word)
    word = _NUMBERS.get(word) or (verb.base if verb else LEXICON.singular(word))
    word = re.sub(r"(?<=..)(ing|ie|e)$", "", word).removesuffix("y")
    return re.sub(r"(.)\1$", r"\1", word) if word.isalpha() else word


@cache
def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


@cache
def stems_meant_by(word: str) -> frozenset[str]:
    """Returns the stems of a program's word, and of the words in a question that it may stand for."""
    superlatives = [phrase for phrase, head in TABLES["superlative"].items() if head == word and " " not in phrase]
    return stems(" ".join([word, WORDS.texts["stands_for"].get(word, ""), *superlatives]))


@cache
def _respellings() -> re.Pattern[str]:
    """Matches the phrases that GQA spells otherwise. It also matches compounds, so that `mouse pad` stays whole."""
    spelt = [word for words in LEXICON.entries["spellings"].values() for word in words]
    compounds = [form for name in LEXICON.names if " " in name for form in (name, LEXICON.plural(name))]
    longest_first = sorted([*spelt, *compounds], key=len, reverse=True)
    return re.compile(rf"(?<![\w-])({'|'.join(longest_first)})(?![\w-])")


def plain_text(question: str) -> str:
    """Returns a question in lower case and GQA's spelling, without punctuation, courtesies or mentions of the photo."""
    text = WORDS.patterns["tag_question"].sub("", question.lower().replace("\u2019", "'"))
    text = re.sub(r"\b(what|who|where|how|there|that|it)'?s\b(?<!its)", r"\1 is", text)
    text = re.sub(r"\b(is|are|does|do|was|ca)n'?t\b", r"\1 n't", text).replace("ca n't", "can n't")
    text = " ".join(_CASUAL.get(word, word) for word in _WORD.findall(text))
    text = WORDS.patterns["courtesy"].sub("", text).strip()
    text = WORDS.patterns["mention_of_the_photo"].sub(lambda found: found["verb"] or "", text)
    return _respellings().sub(lambda found: LEXICON.spelling(found[0]), " ".join(text.split()))


def in_the_words_of(phrase: str, text: str) -> str:
    """Returns the text with a program's phrase in place of its synonyms, and of its spellings with other spaces."""
    if phrase in text:
        return text
    heads = LEXICON.entries_with("synonyms", phrase)
    synonyms = sorted({word for head in heads for word in (head, *LEXICON.listed("synonyms", head))} - {phrase})
    spaced = " ?".join(map(re.escape, phrase.replace(" ", "")))
    return re.sub(rf"\b({'|'.join([spaced, *map(re.escape, synonyms)])})\b", lambda _: phrase, text)
