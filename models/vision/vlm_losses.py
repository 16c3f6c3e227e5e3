"""A chat vision model's loss on its replies, with the very prompts that it is asked in answering."""

import logging
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicLayer

from models.llm.engine import Tokens
from models.runtime.thinking import opens_thinking
from models.vision.tunable import Loss
from models.vision.vlm_prompt import ImageChat, end_tokens, is_tested, with_more_tokens

IGNORED = -100
log = logging.getLogger(__name__)


class Turn(NamedTuple):
    """A question, and the tokens of the reply to learn."""

    question: str
    reply: Tokens


def reply_tokens(chat: ImageChat, question: str, answer: str) -> Tokens:
    """Returns the answer as the chat template writes it after the prompt, up to a token at which a reply stops."""
    tokenizer = chat.processor.tokenizer
    ends = end_tokens(chat.model)
    prompt = chat.prompt(question)
    before, _, after = chat.prompt(question, reply="?").rpartition("?")
    if opens_thinking(prompt):
        lead_in = "</think>\n\n"
    else:
        lead_in = before.removeprefix(prompt) if before.startswith(prompt) else ""
    end = next((token for token in tokenizer.encode(after, add_special_tokens=False) if token in ends), ends[0])
    return (*tokenizer.encode(lead_in + answer, add_special_tokens=False, split_special_tokens=True), end)


def whole_loss(chat: ImageChat, turn: Turn) -> Loss:
    """Returns a turn's loss, from one pass over the pixels, the prompt and the reply."""
    inputs = with_more_tokens(chat.whole_inputs(turn.question), turn.reply[:-1])
    logits = chat.model(**inputs, use_cache=False, logits_to_keep=len(turn.reply)).logits
    return _loss(logits, torch.tensor([turn.reply]))


def shared_loss(chat: ImageChat, turns: Sequence[Turn]) -> Loss:
    """Returns the turns' loss, from one pass over the prefix and one over all turns, which attend to its cache.

    The turns are padded on the right, where no earlier token sees it. A label is ignored by its place and never by
    its value, so the end token is learned even if it is also the padding.
    """
    model = chat.model
    cache = model(**chat.prefix_inputs(), use_cache=True, logits_to_keep=1).cache
    assert all(isinstance(layer, DynamicLayer) for layer in cache.layers), "gradients must flow through the cache"
    cache.batch_repeat_interleave(len(turns))

    prompts = [chat.after_prefix(turn.question) for turn in turns]
    rows = []
    labels = []
    for prompt, turn in zip(prompts, turns, strict=True):
        rows.append(torch.tensor(prompt + turn.reply[:-1]))
        labels.append(torch.tensor((IGNORED,) * (len(prompt) - 1) + turn.reply))
    ids = pad_sequence(rows, batch_first=True, padding_value=end_tokens(model)[0]).to(model.device)
    first_label = min(map(len, prompts)) - 1
    targets = pad_sequence(labels, batch_first=True, padding_value=IGNORED)[:, first_label:]
    logits = model(input_ids=ids, cache=cache, logits_to_keep=targets.shape[1]).logits
    return _loss(logits, targets)


def _loss(logits: Tensor, targets: Tensor) -> Loss:
    """Returns the cross-entropy of `targets` [B, T] under the last T of the `logits` [B, at least T, vocabulary]."""
    scores = logits[:, -targets.shape[1] :].flatten(0, 1).float()
    total = cross_entropy(scores, targets.flatten().to(scores.device), ignore_index=IGNORED, reduction="sum")
    return Loss(total, int((targets != IGNORED).sum()))


@torch.no_grad()
def can_share_prefix(chat: ImageChat) -> bool:
    """Tells whether `shared_loss` gives this model the loss of whole passes."""
    model = chat.model
    if is_tested(model):
        return True
    turns = [Turn(question, reply_tokens(chat, question, "a cat")) for question in ("Who?", "What is this?")]
    decoder = model.get_decoder()
    had_dropout = decoder.training
    decoder.eval()
    expected = sum(float(whole_loss(chat, turn).total) for turn in turns)
    is_exact = model.dtype == torch.float32 and not torch.is_autocast_enabled(model.device.type)
    try:
        agrees = math.isclose(shared_loss(chat, turns).total, expected, rel_tol=1e-4 if is_exact else 1e-2)
    except torch.OutOfMemoryError:
        raise
    except Exception:  # whatever an architecture makes of a cache that it did not expect
        agrees = False
    decoder.train(had_dropout)
    if not agrees:
        log.info("%s is trained on each question with its image anew, which is slower.", type(model).__name__)
    return agrees
