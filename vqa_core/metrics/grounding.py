"""GQA's grounding score, with the executor's selections as the attention."""

from collections.abc import Collection, Sequence

from vqa_core.geometry import area, shared_sides
from vqa_core.record import TraceStep
from vqa_core.scene import Scene


def grounding(trace: Sequence[TraceStep], gold: Scene, object_ids: Collection[str]) -> float | None:
    """As GQA's scorer has it, this is a sum and can pass 1: for each mention of an object in the question and in its
    full answer, the share of the attention that lies on that object.

    Each step that selected something has an equal part of the attention, which its boxes share by their weights.
    """
    boxes = {node.id: node.box for node in gold.objects}
    if not all(key in boxes for key in object_ids):
        return None
    objects = [boxes[key] for key in object_ids]
    selections, total = [step.marks for step in trace if step.marks], 0.0
    for marks in selections:
        weights = sum([mark.weight for mark in marks]) or 1
        for mark in marks:
            overlaps = [shared_sides(mark.box, box) for box in objects]
            inside = sum([width * height for width, height in overlaps if width > 0 and height > 0])
            total += mark.weight / weights * inside / (area(mark.box) or 1)
    return total / (len(selections) or 1)
