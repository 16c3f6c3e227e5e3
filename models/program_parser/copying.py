"""The default parser: it spells arguments word by word, and can copy words from the question."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.program_parser.automaton import Automaton
from models.program_parser.seq2seq import Memory, Seq2Seq, State, pad_ids
from models.program_parser.tokens import MARKS, NUMBER, WORD, Place, follow, from_tokens, symbol_of, to_tokens
from models.program_parser.words import FORMS, PAD_ID, UNKNOWN_ID, Tagger, TokenVocabulary, word_class
from vqa_core.language.lexicon import Lexicon
from vqa_core.program import Program

MAX_TOKENS = 80
MIN_SPLIT = 32
"""The smallest batch that a CPU runs as two groups."""
WORD_DROPOUT = 0.05


class Source(NamedTuple):
    """An encoded batch of questions.

    `outputs` extends the parser's tokens with this batch's words, and `copies` [B, S, FORMS] gives
    the id there of each form of each word: 0 where there is nothing to copy. `copy_keys` [B, S * FORMS, H] are what
    the decoder's output is multiplied with to score those.
    """

    memory: Memory
    outputs: TokenVocabulary
    copies: Tensor
    copy_keys: Tensor

    def at(self, rows: Tensor) -> "Source":
        """Returns these rows of the batch."""
        memory = Memory(self.memory.states[rows], self.memory.is_word[rows])
        return Source(memory, self.outputs, self.copies[rows], self.copy_keys[rows])


class Progress(NamedTuple):
    """The decoder's state, and `used` [B, S], which is 1 at the question's words that the program already has."""

    state: State
    used: Tensor

    def at(self, rows: Tensor) -> "Progress":
        """Returns these rows of the batch."""
        hidden, cell = self.state
        return Progress((hidden[:, rows], cell[:, rows]), self.used[rows])


def _frequent_vocabularies(
    pairs: Iterable[tuple[list[str], Program]], tagger: Tagger, min_count: int
) -> dict[str, list[str]]:
    """Returns vocabularies without the rare words, from pairs of a question's words and its program.

    A token is counted only where it could not be copied from its question. Tokens that are not words all stay.
    """
    words: Counter[str] = Counter()
    generated: Counter[str] = Counter()
    for question, program in pairs:
        words.update(question)
        copyable = chain.from_iterable(map(tagger.forms, question))
        generated.update(set(to_tokens(program, [])).difference(copyable))
    return {
        "words": sorted({word if count >= min_count else word_class(word) for word, count in words.items()}),
        "tokens": sorted(token for token, count in generated.items() if count >= min_count or symbol_of(token) != WORD),
    }


class CopyingParser(nn.Module):
    """A parser that either generates each token of a program or copies it from the question.

    One softmax ranges over the V known tokens and the forms of the question's S words. Equal words add up.
    """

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
        symbol_numbers = torch.tensor([self.grammar.symbols[symbol] for symbol in symbols])
        self.register_buffer("symbols", symbol_numbers, persistent=False)

    @staticmethod
    def collect_vocabularies(
        questions: Iterable[str], programs: Iterable[Program], lexicon: Lexicon, min_count: int | None = None
    ) -> dict[str, list[str]]:
        """Returns the question words and the program tokens of a training set, as the constructor takes them.

        With `min_count`, a rarer word is read as its class, and a word that seldom has to be generated is copied.
        """
        tagger = Tagger(lexicon)
        if min_count:
            pairs = zip(map(tagger.respell, questions), programs, strict=True)
            return _frequent_vocabularies(pairs, tagger, min_count)
        steps = tuple({step for program in programs for step in program})
        return {
            "words": sorted({word for question in questions for word in tagger.respell(question)}),
            "tokens": sorted(set(to_tokens(steps, []))),
        }

    def loss(self, questions: Sequence[str], programs: Sequence[Program]) -> Tensor:
        """Returns the mean negative log-likelihood of the programs' tokens, with teacher forcing."""
        words = [self.tagger.respell(question) for question in questions]
        spelled = [to_tokens(program, question) for program, question in zip(programs, words, strict=True)]
        lengths = [len(question) + len(tokens) for question, tokens in zip(words, spelled, strict=True)]
        losses = []
        for group in self.groups(lengths):
            losses.append(self._token_losses([words[index] for index in group], [spelled[index] for index in group]))
        return torch.cat(losses).mean()

    def parse(self, questions: Sequence[str]) -> list[Program]:
        """Decodes each question greedily into a well-typed program."""
        words = [self.tagger.respell(question) for question in questions]
        programs: dict[int, Program] = {}
        for group in self.groups([len(question) for question in words]):
            decoded = self._parse_group([words[index] for index in group])
            programs.update(zip(group, decoded, strict=True))
        return [programs[index] for index in range(len(words))]

    def groups(self, lengths: list[int]) -> list[list[int]]:
        """Splits a batch's indices into the groups that run together, each sorted by length.

        On a CPU, the longest quarter goes by itself, so that the rest is not padded to it.
        """
        order = sorted(range(len(lengths)), key=lengths.__getitem__)
        if not self.symbols.is_cpu or len(order) < MIN_SPLIT:
            return [order]
        cut = len(order) * 3 // 4
        return [order[:cut], order[cut:]]

    def encode(self, questions: list[list[str]]) -> tuple[Source, Progress]:
        """Encodes the questions' words. Returns them with the decoder's first state."""
        device = self.symbols.device
        ids = pad_ids([[self._word_id(word) for word in words] for words in questions], device)
        is_word = ids != PAD_ID
        if self.training:
            is_dropped = torch.rand(ids.shape, device=device) < WORD_DROPOUT
            ids = ids.masked_fill(is_dropped, UNKNOWN_ID)
        embedded = self.embed_word(ids)
        embedded[is_word] += self._tag_embeddings(questions)
        memory, state = self.seq2seq.encode(embedded, is_word)

        forms = [[form for word in words for form in self.tagger.forms(word)] for words in questions]
        outputs = TokenVocabulary(chain(self.tokens.tokens, *forms))
        copies = pad_ids([[outputs[form] for form in row] for row in forms], device).unflatten(1, (-1, FORMS))
        copy_keys = self.copy_key(memory.states).unflatten(2, (FORMS, -1)).flatten(1, 2)
        return Source(memory, outputs, copies, copy_keys), Progress(state, used=torch.zeros_like(ids))

    def decode(self, previous: Tensor, source: Source, progress: Progress) -> tuple[Tensor, Tensor, Progress]:
        """Returns the probabilities to generate [B, T, V] and to copy [B, T, S * FORMS], and the new progress.

        `previous` [B, T] are the ids in `source.outputs` of the token before each step.
        """
        known = len(self.tokens)
        # The decoder also reads the mean state of the question's words that its previous token matches.
        is_match = (previous[:, :, None, None] == source.copies[:, None]).any(-1)
        is_match &= (previous != PAD_ID)[..., None]
        match_weights = is_match / is_match.sum(-1, keepdim=True).clamp(min=1)
        matched_states = match_weights @ source.memory.states
        embedded = self.embed_token(previous.masked_fill(previous >= known, UNKNOWN_ID))
        outputs, state = self.seq2seq.decode(torch.cat([embedded, matched_states], -1), source.memory, progress.state)
        mixed = self.mix(outputs)

        used = (progress.used[:, None] + is_match.cumsum(1)).clamp(max=1)
        copy_logits = mixed @ source.copy_keys.mT - self.repeat_cost(mixed) * used.repeat_interleave(FORMS, 2)
        has_no_form = source.copies.flatten(1)[:, None] == PAD_ID
        copy_logits = copy_logits.masked_fill(has_no_form, -torch.inf)
        probs = torch.cat([self.generate(mixed), copy_logits], -1).float().softmax(-1)
        return probs[..., :known], probs[..., known:], Progress(state, used[:, -1])

    def _word_id(self, word: str) -> int:
        """Returns a word's id, or that of its class if it is not in the vocabulary."""
        return self.words.ids.get(word) or self.words[word_class(word)]

    def _tag_embeddings(self, questions: list[list[str]]) -> Tensor:
        """Returns the sum of each word's tags' embeddings, [all questions' words, E]."""
        device = self.symbols.device
        bags = [bag for words in questions for bag in self.tagger.tag(words)]
        tags = torch.tensor(list(chain.from_iterable(bags)), device=device)
        starts = torch.tensor([0, *accumulate(map(len, bags[:-1]))], device=device)
        return self.embed_tags(tags, starts)

    def _token_losses(self, questions: list[list[str]], spelled: list[list[str]]) -> Tensor:
        """Returns the negative log-likelihood of each gold token, [all programs' tokens]."""
        source, progress = self.encode(questions)
        rows = [[PAD_ID, *(source.outputs[token] for token in tokens)] for tokens in spelled]
        ids = pad_ids(rows, self.symbols.device)
        generated, copied, _ = self.decode(ids[:, :-1], source, progress)

        targets = ids[:, 1:, None]
        is_known = targets < len(self.tokens)
        known_targets = targets.masked_fill(~is_known, PAD_ID)
        by_generating = generated.gather(2, known_targets).masked_fill(~is_known, 0)[..., 0]
        is_copy_of_target = source.copies.flatten(1)[:, None] == targets
        by_copying = copied.masked_fill(~is_copy_of_target, 0).sum(-1)
        probs = (by_generating + by_copying)[ids[:, 1:] != PAD_ID]
        return -(probs + 1e-9).log()

    def _parse_group(self, questions: list[list[str]]) -> list[Program]:
        """Decodes questions that are padded together.

        Finished programs leave the batch only once they are a quarter of it, since that copies the rest.
        """
        source, progress = self.encode(questions)
        new_words = source.outputs.tokens[len(self.tokens) :]
        new_symbols = [self.grammar.symbols[symbol_of(word)] for word in new_words]
        symbols = torch.cat([self.symbols, self.symbols.new_tensor(new_symbols)])

        count = len(questions)
        spelled = symbols.new_full((count, MAX_TOKENS + 1), PAD_ID)
        rows = torch.arange(count, device=symbols.device)
        tokens = symbols.new_full((count,), PAD_ID)
        grammar_states = symbols.new_zeros(count)
        for step in range(MAX_TOKENS + 1):
            generated, copied, progress = self.decode(tokens[:, None], source, progress)
            probs = nn.functional.pad(generated[:, 0], (0, len(new_words)))
            probs.scatter_add_(1, source.copies.flatten(1), copied[:, 0])
            tokens, grammar_states = self.grammar.choose(grammar_states, probs, symbols, MAX_TOKENS - step)
            spelled[rows, step] = tokens

            unfinished = self.grammar.unfinished(grammar_states)
            if len(unfinished) == 0:
                break
            if len(unfinished) <= 0.75 * len(rows):
                rows = rows[unfinished]
                tokens = tokens[unfinished]
                grammar_states = grammar_states[unfinished]
                source = source.at(unfinished)
                progress = progress.at(unfinished)
        ids = spelled[:, : step + 1].tolist()
        return [from_tokens([source.outputs.tokens[index] for index in row]) for row in ids]
