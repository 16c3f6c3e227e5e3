"""BERT's uncased tokenizer, built from a list of word pieces that a checkpoint can carry."""

from collections.abc import Iterable, Sequence

from tokenizers import BertWordPieceTokenizer

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]


def build_tokenizer(word_pieces: Sequence[str]) -> BertWordPieceTokenizer:
    return BertWordPieceTokenizer({piece: index for index, piece in enumerate(word_pieces)})


def collect_words(texts: Iterable[str]) -> list[str]:
    """Returns the special tokens and the texts' whole words, as a vocabulary for a model trained from scratch."""
    splitter = build_tokenizer(SPECIAL_TOKENS)
    words: set[str] = set()
    for text in set(texts):
        spans = splitter.pre_tokenizer.pre_tokenize_str(splitter.normalize(text))
        words.update(word for word, _ in spans)
    return SPECIAL_TOKENS + sorted(words)
