"""GQA's grounding score, with the executor's selections as the attention."""

from collections.abc import Collection, Sequence

from vqa_core.geometry import area
from vqa_core.record import TraceStep
from vqa_core.scene import Scene


def grounding(trace: Sequence[TraceStep], truth: Scene, object_ids: Collection[str]) -> float | None:
    """The share of the attention that lies on the objects which the question and its full answer mention.

    Each step that selected something has an equal part of it, which its boxes share by their weights.
    """
    if not (objects := [node.box for node in truth.objects if node.id in object_ids]):
        return None
    selections, total = [step.marks for step in trace if step.marks], 0.0
    for marks in selections:
        for mark in marks:
            x1, y1, x2, y2 = mark.box
            inside = sum(area((max(x1, a), max(y1, b), min(x2, c), min(y2, d))) for a, b, c, d in objects)
            total += mark.weight / (sum(each.weight for each in marks) or 1) * inside / (area(mark.box) or 1)
    return total / (len(selections) or 1)
