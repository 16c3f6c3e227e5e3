"""The probability that a chat vision model gives to each of a question's options."""

import math
from collections import defaultdict

from transformers import PreTrainedTokenizerBase

from models.batching import Batched, call, together
from models.llm.engine import Tokens
from models.vision.vlm_reading import Reading
from vqa_core.language.wording import YES_NO

LISTED_OPTIONS = 8
NEGLIGIBLE = 1e-3
"""Options whose shared start is less likely than this, beside the others, are not told apart."""


def with_options(question: str, options: tuple[str, ...]) -> str:
    """Lists a few options after a question that does not name them."""
    if len(options) > LISTED_OPTIONS or options == YES_NO or all(option in question for option in options):
        return question
    return f"{question} Choose from: {', '.join(options)}."


def score_options(reading: Reading, question: str, options: tuple[str, ...]) -> Batched[list[float]]:
    """Returns for each option the log-probability that the reply starts as it does.

    The options' tokens form a tree, and a branch is followed only until it leads to a single option.
    """
    question = with_options(question, options)
    probs: dict[str, float] = defaultdict(float)

    def follow(start: Tokens, prob: float, spellings: dict[Tokens, str], total: float) -> Batched[None]:
        """Shares out `prob`, that of a reply's `start`, among the options whose `spellings` begin so.

        `total` is the probability that the reply's first token is that of any option.
        """
        remaining = set(spellings.values())
        if start and (len(remaining) == 1 or prob < NEGLIGIBLE * total):
            for option in remaining:
                probs[option] += prob / len(remaining)
            return

        logits = yield from call(reading.next_logits, (question, start))
        next_probs = logits.softmax(-1).cpu()
        branches: dict[int, dict[Tokens, str]] = defaultdict(dict)
        for tokens, option in spellings.items():
            if len(tokens) > len(start):
                branches[tokens[len(start)]][tokens] = option
        continuing = float(next_probs[list(branches)].sum())
        if start in spellings:  # one option ends here, and others go on
            probs[spellings[start]] += prob * (1 - continuing)
        yield from together(
            follow((*start, token), prob * float(next_probs[token]), branch, total or continuing)
            for token, branch in branches.items()
        )

    yield from follow((), 1.0, _spellings(reading.chat.processor.tokenizer, options), 0.0)
    return [math.log(max(probs[option], 1e-30)) for option in options]


def _spellings(tokenizer: PreTrainedTokenizerBase, options: tuple[str, ...]) -> dict[Tokens, str]:
    """Returns the options by the tokens of each way to write them: with or without a capital and a leading space."""
    written = set()
    for option in options:
        for text in (option, option.capitalize()):
            written |= {(text, option), (f" {text}", option)}
    return {tuple(tokenizer.encode(text, add_special_tokens=False)): option for text, option in sorted(written)}
