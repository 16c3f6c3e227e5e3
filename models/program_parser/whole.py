"""The paper's parser: at each step one head names the operation and the other the whole argument."""

from collections.abc import Iterable, Sequence
from itertools import takewhile

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from models.program_parser.automaton import END, Automaton, operation_of, operation_token, signature_of_token
from models.program_parser.seq2seq import Memory, Seq2Seq, State, pad_ids
from models.program_parser.words import PAD, UNKNOWN, TokenVocabulary, split_words
from vqa_core.language.grammar import Signature, Stack, advance, is_complete
from vqa_core.program import Program, Step, read_step

MAX_STEPS = 12


def _argument(step: Step) -> str:
    return step.argument if step.has_argument else ""


def _follow(stack: Stack, symbol: Signature | str) -> Stack | str | None:
    if isinstance(symbol, Signature):
        return advance(stack, symbol)
    return END if symbol == END and is_complete(stack) else None


class WholeArgumentParser(nn.Module):
    """It can only produce arguments that it saw in training."""

    symbols: Tensor
    fitting_arguments: Tensor

    def __init__(
        self, *, vocabularies: dict[str, list[str]], embedding_size: int, hidden_size: int, layers: int, dropout: float
    ) -> None:
        super().__init__()
        self.words = TokenVocabulary(vocabularies["words"])
        self.operations = TokenVocabulary([END, *vocabularies["operations"]])
        self.arguments = TokenVocabulary(vocabularies["arguments"])
        self.embed_word = nn.Embedding(len(self.words), embedding_size)
        self.embed_operation = nn.Embedding(len(self.operations), embedding_size)
        self.embed_argument = nn.Embedding(len(self.arguments), embedding_size)
        self.seq2seq = Seq2Seq(
            word_size=embedding_size,
            step_size=2 * embedding_size,
            hidden_size=hidden_size,
            layers=layers,
            dropout=dropout,
        )
        self.operation_head = nn.Linear(2 * hidden_size, len(self.operations))
        self.argument_head = nn.Linear(2 * hidden_size, len(self.arguments))

        signatures = [signature_of_token(token) for token in vocabularies["operations"]]
        symbols = [PAD, UNKNOWN, END, *signatures]
        self.grammar = Automaton((), symbols, _follow)
        fits = {
            form: torch.tensor([False, False, *map(form.fits, vocabularies["arguments"])])
            for form in {types.form for types in signatures}
        }
        fitting = torch.ones(len(self.operations), len(self.arguments), dtype=torch.bool)
        fitting[3:] = torch.stack([fits[types.form] for types in signatures])
        self.register_buffer("symbols", torch.tensor([self.grammar.symbols[s] for s in symbols]), persistent=False)
        self.register_buffer("fitting_arguments", fitting, persistent=False)

    @staticmethod
    def collect_vocabularies(questions: Iterable[str], programs: Iterable[Program]) -> dict[str, list[str]]:
        steps = {step for program in programs for step in program}
        return {
            "words": sorted({word for question in questions for word in split_words(question)}),
            "operations": sorted({operation_token(step) for step in steps}),
            "arguments": sorted({_argument(step) for step in steps}),
        }

    def _encode(self, questions: Sequence[str]) -> tuple[Memory, State]:
        ids = pad_ids([[self.words[word] for word in split_words(text)] for text in questions], self.symbols.device)
        return self.seq2seq.encode(self.embed_word(ids), ids > 0)

    def _decode(self, operations: Tensor, arguments: Tensor, memory: Memory, state: State) -> tuple[Tensor, State]:
        previous = torch.cat([self.embed_operation(operations), self.embed_argument(arguments)], -1)
        return self.seq2seq.decode(previous, memory, state)

    def loss(self, questions: Sequence[str], programs: Sequence[Program]) -> Tensor:
        device = self.symbols.device
        operations = pad_ids(
            [[0, *(self.operations[operation_token(s)] for s in p), self.operations[END]] for p in programs], device
        )
        arguments = pad_ids([[0, *(self.arguments[_argument(s)] for s in p), 0] for p in programs], device)
        outputs, _ = self._decode(operations[:, :-1], arguments[:, :-1], *self._encode(questions))
        heads = ((self.operation_head, operations[:, 1:]), (self.argument_head, arguments[:, 1:]))
        return torch.stack([cross_entropy(head(outputs[ids > 0]), ids[ids > 0]) for head, ids in heads]).sum()

    def parse(self, questions: Sequence[str]) -> list[Program]:
        memory, state = self._encode(questions)
        operations = arguments = grammar_states = self.symbols.new_zeros(len(questions))
        steps = []
        for steps_left in range(MAX_STEPS, -1, -1):
            outputs, state = self._decode(operations[:, None], arguments[:, None], memory, state)
            scores = self.operation_head(outputs[:, 0])
            operations, grammar_states = self.grammar.choose(grammar_states, scores, self.symbols, steps_left)
            scores = self.argument_head(outputs[:, 0])
            arguments = scores.masked_fill(~self.fitting_arguments[operations], -torch.inf).argmax(1)
            steps.append(torch.stack([operations, arguments], 1))
            if not len(self.grammar.unfinished(grammar_states)):
                break
        end = self.operations[END]
        return [
            tuple(self._step(*ids) for ids in takewhile(lambda ids: ids[0] != end, row))
            for row in torch.stack(steps, 1).tolist()
        ]

    def _step(self, operation: int, argument: int) -> Step:
        name = operation_of(self.operations.tokens[operation])
        return read_step(name, self.arguments.tokens[argument])
