"""Recall of a scene graph's triplets, detection mAP and attribute accuracy."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from vqa_core.geometry import MIN_IOU, SIDEWAYS, iou
from vqa_core.metrics.means import mean_and_error, per_cent
from vqa_core.record import GraphMatches
from vqa_core.scene import Scene

TASKS = ("predcls", "sgcls", "sgdet")
CUT_OFFS = (20, 50, 100)
Triplet = tuple[int, str, int]


def ranked_triplets(scene: Scene, without: Collection[str] = ()) -> list[Triplet]:
    """One relation for each ordered pair, by the product of the three confidences."""
    scored = []
    for subject, node in enumerate(scene.objects):
        for target, relations in node.relations.items():
            if allowed := [name for name in relations if name not in without]:
                name = max(allowed, key=relations.__getitem__)
                score = node.confidence * relations[name] * scene.objects[target].confidence
                scored.append((score, (subject, name, target)))
    return [triplet for _, triplet in sorted(scored, key=lambda pair: -pair[0])]


def _fits(gold: Scene, scene: Scene) -> NDArray[np.floating]:
    """[predicted, gold]: the IoU where the names agree and it is high enough, else 0. An empty box fits itself."""
    ours, theirs = scene.boxes(), gold.boxes()
    overlaps = np.where(np.isclose(ours[:, None], theirs, atol=1e-6).all(-1), 1.0, iou(ours, theirs))
    names = (np.array(each.names(), str) for each in (scene, gold))
    return overlaps * np.equal.outer(*names) * (overlaps >= MIN_IOU)


def _ranks(gold: list[Triplet], predicted: list[Triplet], fits: NDArray[np.floating]) -> list[int | None]:
    stands_for = [np.flatnonzero(row).tolist() for row in fits]
    first: dict[Triplet, int] = {}
    for rank, (subject, name, target) in enumerate(predicted[: CUT_OFFS[-1]]):
        for pair in ((s, o) for s in stands_for[subject] for o in stands_for[target]):
            first.setdefault((pair[0], name, pair[1]), rank)
    return [first.get(triplet) for triplet in gold]


def match_graphs(gold: Scene, predicted: Mapping[str, Scene]) -> GraphMatches:
    """`predicted` has a scene for each task. Those of `predcls` and `sgcls` have the gold objects, in order."""
    facts = [(s, name, o) for s, node in enumerate(gold.objects) for o, edge in node.relations.items() for name in edge]
    ranks, fits = {}, {task: _fits(gold, predicted[task]) for task in TASKS}
    for task in TASKS:
        ranks[task] = _ranks(facts, ranked_triplets(predicted[task]), fits[task])
        ranks[f"{task}_learned"] = _ranks(facts, ranked_triplets(predicted[task], SIDEWAYS), fits[task])

    detections, unclaimed = [], fits["sgdet"]
    for index, node in sorted(enumerate(predicted["sgdet"].objects), key=lambda pair: -pair[1].confidence):
        if is_right := bool(unclaimed[index].any()):
            unclaimed[:, unclaimed[index].argmax()] = 0
        detections.append((node.name, round(node.confidence, 5), is_right))

    found = sum(
        len(node.attributes.keys() & dict(Counter(guess.attributes).most_common(len(node.attributes))))
        for node, guess in zip(gold.objects, predicted["sgcls"].objects, strict=True)
    )
    attributes = found, sum(len(node.attributes) for node in gold.objects)
    return GraphMatches([t[1] for t in facts], ranks, gold.names(), detections, attributes)


def _mean_average_precision(images: Sequence[GraphMatches]) -> float | None:
    """The area under each gold class's precision envelope, at an IoU of 0.5."""
    results = defaultdict(list)
    for name, _, is_right in sorted((d for image in images for d in image.detections), key=lambda d: -d[1]):
        results[name].append(is_right)
    areas = []
    for name, count in Counter(name for image in images for name in image.names).items():
        is_hit = np.array(results[name], bool)
        precision = is_hit.cumsum() / np.arange(1, len(is_hit) + 1)
        areas.append(float(np.maximum.accumulate(precision[::-1])[::-1][is_hit].sum()) / count)
    return per_cent(areas)


def score_graphs(images: Sequence[GraphMatches]) -> dict[str, float | None]:
    """Recall is averaged over the images that have a relation; mean recall does so for each relation in turn."""
    scores: dict[str, float | None] = {}
    for task in (*TASKS, *(f"{task}_learned" for task in TASKS)):
        overall, by_relation = [], defaultdict(list)
        for image in images:
            places = defaultdict(list)
            for name, rank in zip(image.relations, image.ranks[task], strict=True):
                if task in TASKS or name not in SIDEWAYS:
                    places[name].append([rank is not None and rank < k for k in CUT_OFFS])
            for name, hits in places.items():
                by_relation[name].append(np.mean(hits, 0))
            overall += [np.concatenate(list(places.values())).mean(0)] if places else []
        for i, k in enumerate(CUT_OFFS):
            scores |= mean_and_error(f"{task}_recall@{k}", [float(row[i]) for row in overall], range(len(overall)))
            scores[f"{task}_mean_recall@{k}"] = per_cent(float(np.mean(rows, 0)[i]) for rows in by_relation.values())
    found, total = (sum(image.attributes[i] for image in images) for i in (0, 1))
    return scores | {
        "detection_map": _mean_average_precision(images),
        "attribute_accuracy": 100 * found / total if total else None,
    }
