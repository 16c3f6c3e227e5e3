"""The default parser: it spells arguments word by word, and can copy words from the question."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.program_parser.automaton import Automaton
from models.program_parser.seq2seq import Memory, Seq2Seq, State, pad_ids
from models.program_parser.tokens import MARKS, NUMBER, WORD, Place, follow, from_tokens, symbol_of, to_tokens
from models.program_parser.words import FORMS, Tagger, TokenVocabulary, word_class
from vqa_core.language.lexicon import Lexicon
from vqa_core.program import Program

MAX_TOKENS, MIN_SPLIT = 80, 32
WORD_DROPOUT = 0.05


class Source(NamedTuple):
    """An encoded batch of questions.

    `outputs` extends the parser's tokens with this batch's words, and `copies` [B, S, FORMS] gives
    the id there of each form of each word: 0 where there is nothing to copy.
    """

    memory: Memory
    outputs: TokenVocabulary
    copies: Tensor
    copy_keys: Tensor

    def at(self, rows: Tensor) -> "Source":
        return Source(
            Memory(*(part[rows] for part in self.memory)), self.outputs, self.copies[rows], self.copy_keys[rows]
        )


class Progress(NamedTuple):
    """The decoder's state, and `used` [B, S], which is 1 at the question's words that the program already has."""

    state: State
    used: Tensor

    def at(self, rows: Tensor) -> "Progress":
        return Progress((self.state[0][:, rows], self.state[1][:, rows]), self.used[rows])


def _frequent_vocabularies(
    pairs: Iterable[tuple[list[str], Program]], tagger: Tagger, min_count: int
) -> dict[str, list[str]]:
    words: Counter[str] = Counter()
    generated: Counter[str] = Counter()
    for question, program in pairs:
        words.update(question)
        generated.update(set(to_tokens(program, [])).difference(*map(tagger.forms, question)))
    return {
        "words": sorted({word if count >= min_count else word_class(word) for word, count in words.items()}),
        "tokens": sorted(token for token, count in generated.items() if count >= min_count or symbol_of(token) != WORD),
    }


class CopyingParser(nn.Module):
    """One softmax ranges over the known tokens and the question's words; equal words add up."""

    symbols: Tensor

    def __init__(
        self,
        *,
        vocabularies: dict[str, list[str]],
        lexicon: Lexicon,
        embedding_size: int,
        hidden_size: int,
        layers: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.tagger = Tagger(lexicon)
        self.words = TokenVocabulary(vocabularies["words"])
        self.tokens = TokenVocabulary([*MARKS, *vocabularies["tokens"]])
        self.embed_word = nn.Embedding(len(self.words), embedding_size)
        self.embed_tags = nn.EmbeddingBag(len(self.tagger.tags), embedding_size, mode="sum")
        self.embed_token = nn.Embedding(len(self.tokens), embedding_size)
        for embedding in (self.embed_word, self.embed_tags, self.embed_token):
            nn.init.normal_(embedding.weight, std=0.3)
        self.seq2seq = Seq2Seq(
            word_size=embedding_size,
            step_size=embedding_size + hidden_size,
            hidden_size=hidden_size,
            layers=layers,
            dropout=dropout,
        )
        self.mix = nn.Sequential(nn.Linear(2 * hidden_size, hidden_size), nn.Tanh())
        self.generate = nn.Linear(hidden_size, len(self.tokens))
        self.copy_key = nn.Linear(hidden_size, FORMS * hidden_size)
        self.repeat_cost = nn.Linear(hidden_size, 1)

        symbols = [symbol_of(token) for token in self.tokens.tokens]
        self.grammar = Automaton(Place(), [WORD, NUMBER, *symbols], follow)
        self.register_buffer("symbols", torch.tensor([self.grammar.symbols[s] for s in symbols]), persistent=False)

    @staticmethod
    def collect_vocabularies(
        questions: Iterable[str], programs: Iterable[Program], lexicon: Lexicon, min_count: int | None = None
    ) -> dict[str, list[str]]:
        """With `min_count`, a rarer word is read as its class, and a word that seldom has to be generated is copied."""
        tagger = Tagger(lexicon)
        if min_count:
            return _frequent_vocabularies(zip(map(tagger.respell, questions), programs, strict=True), tagger, min_count)
        steps = tuple({step for program in programs for step in program})
        return {
            "words": sorted({word for question in questions for word in tagger.respell(question)}),
            "tokens": sorted(set(to_tokens(steps, []))),
        }

    def _word_id(self, word: str) -> int:
        return self.words.ids.get(word) or self.words[word_class(word)]

    def encode(self, questions: list[list[str]]) -> tuple[Source, Progress]:
        device = self.symbols.device
        ids = pad_ids([[self._word_id(word) for word in words] for words in questions], device)
        is_word = ids > 0
        if self.training:
            ids = ids.masked_fill(torch.rand(ids.shape, device=device) < WORD_DROPOUT, 1)
        tags = [word_tags for words in questions for word_tags in self.tagger.tag(words)]
        starts = torch.tensor([0, *accumulate(map(len, tags[:-1]))], device=device)
        embedded = self.embed_word(ids)
        embedded[is_word] += self.embed_tags(torch.tensor([tag for bag in tags for tag in bag], device=device), starts)
        memory, state = self.seq2seq.encode(embedded, is_word)

        forms = [[form for word in words for form in self.tagger.forms(word)] for words in questions]
        outputs = TokenVocabulary([*self.tokens.tokens, *(form for row in forms for form in row)])
        copies = pad_ids([[outputs[form] for form in row] for row in forms], device).unflatten(1, (-1, FORMS))
        keys = self.copy_key(memory.states).unflatten(2, (FORMS, -1)).flatten(1, 2)
        return Source(memory, outputs, copies, keys), Progress(state, torch.zeros_like(ids))

    def decode(self, previous: Tensor, source: Source, progress: Progress) -> tuple[Tensor, Tensor, Progress]:
        """From the previous outputs [B, T], the probabilities to generate [B, T, V] and copy [B, T, S * FORMS]."""
        # The decoder also reads the places in the question where its last word stands.
        places = (previous[:, :, None, None] == source.copies[:, None]).any(-1) & (previous > 0)[..., None]
        read = (places / places.sum(-1, keepdim=True).clamp(min=1)) @ source.memory.states
        embedded = self.embed_token(previous.masked_fill(previous >= len(self.tokens), 1))
        outputs, state = self.seq2seq.decode(torch.cat([embedded, read], -1), source.memory, progress.state)
        mixed = self.mix(outputs)
        used = (progress.used[:, None] + places.cumsum(1)).clamp(max=1)
        copy_scores = mixed @ source.copy_keys.mT - self.repeat_cost(mixed) * used.repeat_interleave(FORMS, 2)
        copy_scores = copy_scores.masked_fill(source.copies.flatten(1)[:, None] == 0, -torch.inf)
        probs = torch.cat([self.generate(mixed), copy_scores], -1).float().softmax(-1)
        return (probs[..., : len(self.tokens)], probs[..., len(self.tokens) :], Progress(state, used[:, -1]))

    def loss(self, questions: Sequence[str], programs: Sequence[Program]) -> Tensor:
        words = [self.tagger.respell(question) for question in questions]
        spelled = [to_tokens(program, question) for program, question in zip(programs, words, strict=True)]
        groups = self.groups([len(question) + len(row) for question, row in zip(words, spelled, strict=True)])
        return torch.cat([self._surprisals([words[i] for i in g], [spelled[i] for i in g]) for g in groups]).mean()

    def groups(self, lengths: list[int]) -> list[list[int]]:
        """On a CPU, the longest quarter goes by itself, so that the rest is not padded to it."""
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        cut = len(order) * 3 // 4
        return [order[:cut], order[cut:]] if self.symbols.is_cpu and len(order) >= MIN_SPLIT else [order]

    def _surprisals(self, questions: list[list[str]], spelled: list[list[str]]) -> Tensor:
        """Minus the log of each gold token's probability."""
        source, progress = self.encode(questions)
        ids = pad_ids([[0, *(source.outputs[token] for token in row)] for row in spelled], self.symbols.device)
        generated, copied, _ = self.decode(ids[:, :-1], source, progress)
        targets = ids[:, 1:, None]
        is_known = targets < len(self.tokens)
        prob = (generated.gather(2, targets * is_known) * is_known)[..., 0]
        prob = prob + (copied * (source.copies.flatten(1)[:, None] == targets)).sum(-1)
        return -(prob[ids[:, 1:] > 0] + 1e-9).log()

    def parse(self, questions: Sequence[str]) -> list[Program]:
        words = [self.tagger.respell(question) for question in questions]
        programs: dict[int, Program] = {}
        for group in self.groups([len(question) for question in words]):
            programs |= dict(zip(group, self._spell([words[index] for index in group]), strict=True))
        return [programs[index] for index in range(len(words))]

    def _spell(self, questions: list[list[str]]) -> list[Program]:
        """Finished programs leave the batch once they are a quarter of it, since that copies the rest."""
        source, progress = self.encode(questions)
        extra = len(source.outputs) - len(self.tokens)
        copied_symbols = [self.grammar.symbols[symbol_of(word)] for word in source.outputs.tokens[len(self.tokens) :]]
        symbols = torch.cat([self.symbols, self.symbols.new_tensor(copied_symbols)])
        tokens = grammar_states = self.symbols.new_zeros(len(questions))
        rows, spelled = torch.arange(len(tokens), device=tokens.device), tokens.new_zeros(len(tokens), MAX_TOKENS + 1)
        for step in range(MAX_TOKENS + 1):
            generated, copied, progress = self.decode(tokens[:, None], source, progress)
            probs = nn.functional.pad(generated[:, 0], (0, extra))
            probs.scatter_add_(1, source.copies.flatten(1), copied[:, 0])
            tokens, grammar_states = self.grammar.choose(grammar_states, probs, symbols, MAX_TOKENS - step)
            spelled[rows, step] = tokens
            if not len(going := self.grammar.unfinished(grammar_states)):
                break
            if len(going) <= 0.75 * len(rows):
                rows, tokens, grammar_states = rows[going], tokens[going], grammar_states[going]
                source, progress = source.at(going), progress.at(going)
        return [from_tokens([source.outputs.tokens[i] for i in row]) for row in spelled[:, : step + 1].tolist()]
