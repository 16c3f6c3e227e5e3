"""From LXMERT's logits to Records."""

from collections.abc import Mapping

import torch
from msgspec.structs import replace
from torch import Tensor

from lightning_modules.lxmert_exec.batches import LxmertBatch
from vqa_core.record import Record, Status, TraceStep


def restricted_logits(batch: LxmertBatch, logits: Tensor, restrict_answers: bool) -> Tensor:
    """Returns `logits` [B, answers] with minus infinity at the answers that a question may not get.

    A question with choices is always kept to them. With `restrict_answers`, any other is kept to its program's options.
    """
    if batch.allowed is None:
        return logits
    is_restricted = [bool(restrict_answers or choices) for choices in batch.choices]
    is_barred = torch.tensor(is_restricted, device=logits.device)[:, None] & ~batch.allowed
    return logits.masked_fill(is_barred, -torch.inf)


def with_answer(
    executed: Record, answer: str, probability: float, choices: tuple[str, ...], answer_ids: Mapping[str, int]
) -> Record:
    """Completes the executor's Record with LXMERT's answer.

    LXMERT cannot weigh a choice that is not among its `answer_ids`, so a question with one gets no confidence.
    """
    as_written = {choice.lower(): choice for choice in choices}
    if choices and answer not in as_written:
        step = TraceStep("LXMERT", "none of the choices is among its answers")
        return replace(executed, answer=None, status=Status.UNDECIDABLE, trace=(*executed.trace, step))
    knows_all_choices = all(choice in answer_ids for choice in as_written)
    step = TraceStep("LXMERT", f"{answer} ({probability:.2f})" if knows_all_choices else answer)
    return replace(
        executed,
        answer=as_written.get(answer, answer),
        confidence=round(probability, 6) if knows_all_choices else None,
        trace=(*executed.trace, step),
    )
