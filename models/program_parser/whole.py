"""The paper's parser: at each step one head names the operation and the other the whole argument."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from models.program_parser.automaton import END, Automaton, operation_of, operation_token, signature_of_token
from models.program_parser.seq2seq import Memory, Seq2Seq, State, pad_ids
from models.program_parser.words import PAD, PAD_ID, UNKNOWN, TokenVocabulary, split_words
from vqa_core.language.grammar import Signature, Stack, advance, is_complete
from vqa_core.program import Program, Step, read_step

MAX_STEPS = 12


def _argument(step: Step) -> str:
    return step.argument if step.has_argument else ""


def _follow(stack: Stack, symbol: Signature | str) -> Stack | str | None:
    """Returns the open branches after a symbol: END when the program is whole, and None where it may not come."""
    if isinstance(symbol, Signature):
        return advance(stack, symbol)
    return END if symbol == END and is_complete(stack) else None


def _fitting_arguments(signatures: list[Signature], arguments: list[str]) -> Tensor:
    """Returns which arguments each operation may take, as booleans [3 + signatures, 2 + arguments].

    The first rows are those of PAD, UNKNOWN and END, which take any. No operation takes PAD or UNKNOWN.
    """
    forms = {signature.form for signature in signatures}
    row_of_form = {form: torch.tensor([False, False, *map(form.fits, arguments)]) for form in forms}
    takes_any = torch.ones(2 + len(arguments), dtype=torch.bool)
    return torch.stack([takes_any] * 3 + [row_of_form[signature.form] for signature in signatures])


def _head_loss(head: nn.Linear, outputs: Tensor, targets: Tensor) -> Tensor:
    """Returns a head's mean cross-entropy on `outputs` [B, T, 2H], over the `targets` [B, T] that are not padding."""
    is_target = targets != PAD_ID
    return cross_entropy(head(outputs[is_target]), targets[is_target])


class WholeArgumentParser(nn.Module):
    """A parser that picks each argument as one class, so it can only produce those that it saw in training."""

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
        symbols: list[Signature | str] = [PAD, UNKNOWN, END, *signatures]
        no_branches: Stack = ()
        self.grammar = Automaton(no_branches, symbols, _follow)
        symbol_numbers = torch.tensor([self.grammar.symbols[symbol] for symbol in symbols])
        self.register_buffer("symbols", symbol_numbers, persistent=False)
        fitting = _fitting_arguments(signatures, vocabularies["arguments"])
        self.register_buffer("fitting_arguments", fitting, persistent=False)

    @staticmethod
    def collect_vocabularies(questions: Iterable[str], programs: Iterable[Program]) -> dict[str, list[str]]:
        """Returns the words, operations and arguments of a training set, as the constructor takes them."""
        steps = {step for program in programs for step in program}
        return {
            "words": sorted({word for question in questions for word in split_words(question)}),
            "operations": sorted({operation_token(step) for step in steps}),
            "arguments": sorted({_argument(step) for step in steps}),
        }

    def loss(self, questions: Sequence[str], programs: Sequence[Program]) -> Tensor:
        """Returns the sum of the two heads' cross-entropies, with teacher forcing."""
        operation_rows = []
        argument_rows = []
        for program in programs:
            operation_ids = [self.operations[operation_token(step)] for step in program]
            argument_ids = [self.arguments[_argument(step)] for step in program]
            operation_rows.append([PAD_ID, *operation_ids, self.operations[END]])
            argument_rows.append([PAD_ID, *argument_ids, PAD_ID])
        operations = pad_ids(operation_rows, self.symbols.device)
        arguments = pad_ids(argument_rows, self.symbols.device)

        memory, state = self._encode(questions)
        outputs, _ = self._decode(operations[:, :-1], arguments[:, :-1], memory, state)
        operation_loss = _head_loss(self.operation_head, outputs, operations[:, 1:])
        argument_loss = _head_loss(self.argument_head, outputs, arguments[:, 1:])
        return operation_loss + argument_loss

    def parse(self, questions: Sequence[str]) -> list[Program]:
        """Decodes each question greedily into a well-typed program."""
        memory, state = self._encode(questions)
        operations = self.symbols.new_full((len(questions),), PAD_ID)
        arguments = self.symbols.new_full((len(questions),), PAD_ID)
        grammar_states = self.symbols.new_zeros(len(questions))
        steps = []
        for steps_left in range(MAX_STEPS, -1, -1):
            outputs, state = self._decode(operations[:, None], arguments[:, None], memory, state)
            logits = self.operation_head(outputs[:, 0])
            operations, grammar_states = self.grammar.choose(grammar_states, logits, self.symbols, steps_left)
            logits = self.argument_head(outputs[:, 0])
            arguments = logits.masked_fill(~self.fitting_arguments[operations], -torch.inf).argmax(1)
            steps.append(torch.stack([operations, arguments], 1))
            if len(self.grammar.unfinished(grammar_states)) == 0:
                break
        return [self._program(row) for row in torch.stack(steps, 1).tolist()]

    def _encode(self, questions: Sequence[str]) -> tuple[Memory, State]:
        rows = [[self.words[word] for word in split_words(text)] for text in questions]
        ids = pad_ids(rows, self.symbols.device)
        return self.seq2seq.encode(self.embed_word(ids), ids != PAD_ID)

    def _decode(self, operations: Tensor, arguments: Tensor, memory: Memory, state: State) -> tuple[Tensor, State]:
        """Returns the heads' input [B, T, 2H] after the previous `operations` and `arguments` [B, T], and the state."""
        previous = torch.cat([self.embed_operation(operations), self.embed_argument(arguments)], -1)
        return self.seq2seq.decode(previous, memory, state)

    def _program(self, ids: list[list[int]]) -> Program:
        """Returns the program that pairs of an operation's and an argument's ids make, up to END."""
        steps = []
        for operation, argument in ids:
            token = self.operations.tokens[operation]
            if token == END:
                break
            steps.append(read_step(operation_of(token), self.arguments.tokens[argument]))
        return tuple(steps)
