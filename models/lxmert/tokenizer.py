"""BERT's uncased tokenizer, built from a list of word pieces that a checkpoint can carry."""

from collections.abc import Iterable, Sequence

from tokenizers import BertWordPieceTokenizer

SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]


def build_tokenizer(word_pieces: Sequence[str]) -> BertWordPieceTokenizer:
    return BertWordPieceTokenizer({piece: index for index, piece in enumerate(word_pieces)})


def collect_words(texts: Iterable[str]) -> list[str]:
    """A vocabulary of whole words, for a model that is trained from nothing."""
    splitter = build_tokenizer(SPECIAL_TOKENS)
    split = (splitter.pre_tokenizer.pre_tokenize_str(splitter.normalize(text)) for text in set(texts))
    return SPECIAL_TOKENS + sorted({word for words in split for word, _ in words})
