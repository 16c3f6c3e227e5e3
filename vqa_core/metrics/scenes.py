"""Recall of a scene graph's triplets, detection mAP and attribute accuracy."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from vqa_core.geometry import MIN_IOU, SIDEWAYS, iou
from vqa_core.metrics.means import NamedScores, mean_and_error, per_cent
from vqa_core.record import GraphMatches
from vqa_core.scene import Scene

TASKS = ("predcls", "sgcls", "sgdet")
CUT_OFFS = (20, 50, 100)
Triplet = tuple[int, str, int]
"""The index of a subject, a relation, and the index of its object."""


def ranked_triplets(scene: Scene, without: Collection[str] = ()) -> list[Triplet]:
    """Returns the best relation of each ordered pair, ranked by the product of the three confidences."""
    scores = {}
    for subject, node in enumerate(scene.objects):
        for target, relations in node.relations.items():
            allowed = [name for name in relations if name not in without]
            if allowed:
                name = max(allowed, key=relations.__getitem__)
                scores[subject, name, target] = node.confidence * relations[name] * scene.objects[target].confidence
    return sorted(scores, key=lambda triplet: -scores[triplet])


def _all_triplets(scene: Scene) -> list[Triplet]:
    return [
        (subject, name, target)
        for subject, node in enumerate(scene.objects)
        for target, relations in node.relations.items()
        for name in relations
    ]


def _fits(gold: Scene, scene: Scene) -> NDArray[np.floating]:
    """Returns [predicted, gold] IoUs, with 0 where the names differ or the IoU is too low. An empty box fits itself."""
    boxes = scene.boxes()
    gold_boxes = gold.boxes()
    is_same_box = np.isclose(boxes[:, None], gold_boxes, atol=1e-6).all(-1)
    overlaps = np.where(is_same_box, 1.0, iou(boxes, gold_boxes))
    is_same_name = np.equal.outer(np.array(scene.names(), str), np.array(gold.names(), str))
    return np.where(is_same_name & (overlaps >= MIN_IOU), overlaps, 0.0)


def _ranks(gold: list[Triplet], predicted: list[Triplet], fits: NDArray[np.floating]) -> list[int | None]:
    """Returns, for each gold triplet, the rank of the first prediction that matches it, or None past the cut-offs."""
    stands_for = [np.flatnonzero(row).tolist() for row in fits]
    first: dict[Triplet, int] = {}
    for rank, (subject, name, target) in enumerate(predicted[: CUT_OFFS[-1]]):
        for gold_subject, gold_target in product(stands_for[subject], stands_for[target]):
            first.setdefault((gold_subject, name, gold_target), rank)
    return [first.get(triplet) for triplet in gold]


def _judged_detections(scene: Scene, fits: NDArray[np.floating]) -> list[tuple[str, float, bool]]:
    """Returns each object's name, its confidence and whether it is right. A gold object is found once, surest first."""
    unclaimed = fits.copy()
    detections = []
    for index, node in sorted(enumerate(scene.objects), key=lambda pair: -pair[1].confidence):
        is_right = bool(unclaimed[index].any())
        if is_right:
            unclaimed[:, unclaimed[index].argmax()] = 0
        detections.append((node.name, round(node.confidence, 5), is_right))
    return detections


def _attributes_found(gold: Scene, scene: Scene) -> tuple[int, int]:
    """Returns how many gold attributes are among as many best guesses for their object, and how many there are."""
    found = 0
    total = 0
    for node, guess in zip(gold.objects, scene.objects, strict=True):
        best = dict(Counter(guess.attributes).most_common(len(node.attributes)))
        found += len(node.attributes.keys() & best)
        total += len(node.attributes)
    return found, total


def match_graphs(gold: Scene, predicted: Mapping[str, Scene]) -> GraphMatches:
    """Compares an image's predicted graphs with its gold one.

    `predicted` has a scene for each task. Those of `predcls` and `sgcls` have the gold objects, in order.
    """
    facts = _all_triplets(gold)
    fits = {task: _fits(gold, predicted[task]) for task in TASKS}
    ranks = {}
    for task in TASKS:
        ranks[task] = _ranks(facts, ranked_triplets(predicted[task]), fits[task])
        ranks[f"{task}_learned"] = _ranks(facts, ranked_triplets(predicted[task], SIDEWAYS), fits[task])
    return GraphMatches(
        relations=[name for _, name, _ in facts],
        ranks=ranks,
        names=gold.names(),
        detections=_judged_detections(predicted["sgdet"], fits["sgdet"]),
        attributes=_attributes_found(gold, predicted["sgcls"]),
    )


def _mean_average_precision(images: Sequence[GraphMatches]) -> float | None:
    """Returns the mean area under each gold class's precision envelope, at an IoU of 0.5."""
    results = defaultdict(list)
    detections = [detection for image in images for detection in image.detections]
    for name, _, is_right in sorted(detections, key=lambda detection: -detection[1]):
        results[name].append(is_right)
    areas = []
    for name, count in Counter(name for image in images for name in image.names).items():
        is_hit = np.array(results[name], bool)
        precision = is_hit.cumsum() / np.arange(1, len(is_hit) + 1)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        areas.append(float(envelope[is_hit].sum()) / count)
    return per_cent(areas)


def _recalls(images: Sequence[GraphMatches], task: str, without: Collection[str] = ()) -> NamedScores:
    """Returns one task's recall and mean recall at each cut-off, leaving out the relations in `without`.

    Recall is averaged over the images that have a relation. Mean recall does so for each relation in turn.
    """
    by_image = []
    by_relation = defaultdict(list)
    for image in images:
        hits = defaultdict(list)  # for each relation, [its triplets, cut-offs]
        for name, rank in zip(image.relations, image.ranks[task], strict=True):
            if name not in without:
                hits[name].append([rank is not None and rank < k for k in CUT_OFFS])
        for name, rows in hits.items():
            by_relation[name].append(np.mean(rows, 0))
        if hits:
            by_image.append(np.concatenate(list(hits.values())).mean(0))
    scores: NamedScores = {}
    for column, k in enumerate(CUT_OFFS):
        recalls = [float(row[column]) for row in by_image]
        scores |= mean_and_error(f"{task}_recall@{k}", recalls, range(len(recalls)))
        scores[f"{task}_mean_recall@{k}"] = per_cent(float(np.mean(rows, 0)[column]) for rows in by_relation.values())
    return scores


def score_graphs(images: Sequence[GraphMatches]) -> NamedScores:
    """Returns each task's recalls with and without left and right, the detection mAP and the attribute accuracy."""
    scores: NamedScores = {}
    for task in TASKS:
        scores |= _recalls(images, task)
    for task in TASKS:
        scores |= _recalls(images, f"{task}_learned", without=SIDEWAYS)
    found = sum(image.attributes[0] for image in images)
    total = sum(image.attributes[1] for image in images)
    return scores | {
        "detection_map": _mean_average_precision(images),
        "attribute_accuracy": 100 * found / total if total else None,
    }
