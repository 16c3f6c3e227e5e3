"""From a parsed scene to its Record."""

from collections.abc import Mapping
from dataclasses import replace

from vqa_core.errors import InputError
from vqa_core.geometry import SIDEWAYS
from vqa_core.io.photos import photo_size
from vqa_core.metrics.scenes import match_graphs, ranked_triplets
from vqa_core.question import ImageSample
from vqa_core.record import Mark, Record, Status, TraceStep
from vqa_core.scene import Scene

SHOWN_TRIPLETS = 5


def scene_record(sample: ImageSample, scenes: Mapping[str, Scene], threshold: float) -> Record:
    """Returns an image's Record, from its graph in each setting: `sgdet`, and with gold boxes `sgcls` and `predcls`.

    The Record's scene is that of `sgdet`, less what has a confidence below `threshold`.
    """
    matches = match_graphs(sample.gold, scenes) if sample.gold else None
    scene = replace(scenes["sgdet"].likely(threshold), size=_image_size(sample))
    return Record(sample.id, None, Status.OK, trace=_trace(scene), scene=scene, matches=matches)


def _image_size(sample: ImageSample) -> tuple[float, float] | None:
    """Returns the width and height in pixels that the gold graph gives, or else those of a single readable photo."""
    if sample.gold:
        return sample.gold.size
    if len(sample.photos) != 1:
        return None
    try:
        return photo_size(sample.photos[0])
    except InputError:
        return None


def _trace(scene: Scene) -> tuple[TraceStep, ...]:
    """Returns a step for each of the likeliest triplets, other than left and right."""
    marks = [Mark(node.name, node.box, node.confidence) for node in scene.objects]
    steps = []
    for subject, relation, target in ranked_triplets(scene, SIDEWAYS)[:SHOWN_TRIPLETS]:
        triplet = f"{scene.objects[subject].name} {relation} {scene.objects[target].name}"
        confidence = scene.objects[subject].relations[target][relation]
        steps.append(TraceStep(triplet, f"{confidence:.2f}", (marks[subject], marks[target])))
    return tuple(steps)
