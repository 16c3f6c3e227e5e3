"""GQA's grounding score, with the executor's selections as the attention."""

from collections.abc import Collection, Sequence

from vqa_core.geometry import area, shared_area
from vqa_core.record import TraceStep
from vqa_core.scene import Scene


def grounding(trace: Sequence[TraceStep], gold: Scene, object_ids: Collection[str]) -> float | None:
    """Returns the share of the attention that lies on each object in `object_ids`, summed. None if `gold` lacks one.

    `object_ids` has an entry for each mention in the question and in its full answer, so the sum can pass 1, as it can
    in GQA's scorer. Each step that selected something has an equal part of the attention, which its boxes share by
    their weights.
    """
    boxes = {node.id: node.box for node in gold.objects}
    if not all(key in boxes for key in object_ids):
        return None
    objects = [boxes[key] for key in object_ids]
    selections = [step.marks for step in trace if step.marks]
    total = 0.0
    for marks in selections:
        weights = sum([mark.weight for mark in marks]) or 1
        for mark in marks:
            inside = sum([shared_area(mark.box, box) for box in objects])
            total += mark.weight / weights * inside / (area(mark.box) or 1)
    return total / (len(selections) or 1)
