"""How well a program alone answers a question, as a loss whose gradient reaches the scorers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from lightning_modules.hybrid.method import Hybrid
from models.batching import Batched, run, together
from models.vision.images import Crop, QuestionImage, open_images
from vqa_core.errors import InputError, ProgramError
from vqa_core.language.wording import LEXICON
from vqa_core.metrics.custom import normalised
from vqa_core.metrics.means import standard_error
from vqa_core.question import Sample

FLOOR = 0.005
"""Added to each answer's score, so that one that the program cannot reach has a finite loss."""


def program_losses(cases: Sequence[tuple[Sample, Hybrid]]) -> list[Tensor]:
    """Returns, for each sample and its method, the negative log of the program's probability of the right answer."""
    images = open_images(sample for sample, _ in cases)
    return run(together(_loss(sample, method, images[sample.image_id]) for sample, method in cases))


def _loss(sample: Sample, method: Hybrid, image: QuestionImage | InputError) -> Batched[Tensor]:
    """Returns the loss of one question's program, or 0 if it has none."""
    program, obstacle = method.program_for(sample)
    if obstacle or isinstance(image, InputError) or len(image.paths) > 1:
        return torch.zeros(())
    try:
        reasoning = yield from method.reasoner.reason(sample, program, Crop(image, image.whole), needs_opinion=False)
    except ProgramError:
        return torch.zeros(())
    scores = reasoning.execution.scores
    wanted = LEXICON.spelling(normalised(sample.answer or ""))
    right = sum(score for answer, score in scores.items() if LEXICON.spelling(normalised(answer)) == wanted)
    return torch.as_tensor((sum(scores.values()) + 2 * FLOOR) / (right + FLOOR)).log()


def has_gained(before: Sequence[float], after: Sequence[float], image_ids: Sequence[str]) -> bool:
    """Whether the mean loss fell by two standard errors, with a photo's questions as one cluster."""
    gains = [old - new for old, new in zip(before, after, strict=True)]
    error = standard_error(gains, image_ids)  # in per cent
    return error is not None and 100 * sum(gains) / len(gains) > 2 * error
