"""From images' samples to the graph heads' tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.scene_parser.graph import NOT_GIVEN, Nodes, Targets
from models.scene_parser.vocabulary import SceneVocabulary
from vqa_core.question import ImageSample
from vqa_core.regions import best_overlaps
from vqa_core.scene import Regions, Scene


class GraphBatch(NamedTuple):
    """`found` has the detector's regions, and `at_gold_boxes` the gold boxes with their classes given.

    The nodes' `scores` are a region file's labels, or zero. Batches without gold graphs have only `found`.
    """

    samples: "Opaque"
    found: Nodes
    at_gold_boxes: Nodes | None = None
    found_targets: Targets | None = None
    gold_targets: Targets | None = None


class Opaque:
    """Keeps Lightning from walking through every scene in search of tensors."""

    def __init__(self, samples: list[ImageSample]) -> None:
        self.all = [ImageSample(sample.id, sample.photos, sample.gold, labelled=sample.labelled) for sample in samples]


def _pad(arrays: Sequence[NDArray], fill: float = 0, axes: int = 1) -> Tensor:
    """Stacks arrays whose first `axes` axes differ in length. There is room for one node at least."""
    longest = max(1, *map(len, arrays))
    padded = np.full((len(arrays), *[longest] * axes, *arrays[0].shape[axes:]), fill, arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        row[(slice(len(array)),) * axes] = array
    return torch.from_numpy(padded)


def _pick(values: NDArray, rows: NDArray[np.int64], fill: float = 0) -> NDArray:
    """Row -1 is a row of `fill`."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), fill, values.dtype)])[rows]


@dataclass
class GraphCollator:
    vocabulary: SceneVocabulary

    def __call__(self, samples: list[ImageSample]) -> GraphBatch:
        found = [sample.found for sample in samples if sample.found]
        scores = [self._label_scores(len(r.boxes), s.labelled) for r, s in zip(found, samples, strict=True)]
        batch = GraphBatch(Opaque(samples), self._nodes(found, scores))
        if not (gold_scenes := [sample.gold for sample in samples if sample.gold]):
            return batch

        at_gold_boxes, gold_scores, targets, found_targets = [], [], [], []
        for sample, gold, regions, labels in zip(samples, gold_scenes, found, scores, strict=True):
            boxes = gold.boxes().astype(np.float32)
            # A region file has no features at the gold boxes, so each takes those of the region that lies on it.
            nearest = best_overlaps(boxes, regions.boxes)
            features = sample.at_gold_boxes.features if sample.at_gold_boxes else _pick(regions.features, nearest)
            at_gold_boxes.append(Regions(boxes, features))
            gold_scores.append(_pick(labels, nearest))
            targets.append(self._targets(gold))
            found_targets.append(self._carried_over(*targets[-1], best_overlaps(regions.boxes, boxes)))
        return batch._replace(
            at_gold_boxes=self._nodes(at_gold_boxes, gold_scores, gold_scenes),
            found_targets=self._stack(found_targets),
            gold_targets=self._stack(targets),
        )

    def _label_scores(self, count: int, labelled: Scene | None) -> NDArray[np.float32]:
        """Logits [R, classes + 1] under which each region's label has its confidence."""
        scores = np.zeros((count, len(self.vocabulary.names) + 1), np.float32)
        if labelled:
            probs = np.array([node.confidence for node in labelled.objects]).clip(0.01, 0.99)
            odds = probs / (1 - probs) * len(self.vocabulary.names)
            scores[np.arange(count), self.vocabulary.classes_of(labelled.names())] = np.log(odds)
        return scores

    def _nodes(self, regions: list[Regions], scores: list[NDArray], gold_scenes: list[Scene] | None = None) -> Nodes:
        boxes, features = _pad([each.boxes for each in regions]), _pad([each.features for each in regions])
        is_node = _pad([np.ones(len(each), bool) for each in scores])
        given, categories = torch.full(is_node.shape, NOT_GIVEN), torch.zeros(*is_node.shape, 1)
        if gold_scenes:
            given = _pad([self.vocabulary.classes_of(gold.names()) for gold in gold_scenes], NOT_GIVEN)
            categories = _pad([self.vocabulary.categories_of(gold.names()) for gold in gold_scenes])
        return Nodes(boxes.float(), features.float(), _pad(scores), is_node, given, categories)

    def _targets(self, gold: Scene) -> tuple[NDArray, NDArray, NDArray]:
        words = self.vocabulary
        return words.classes_of(gold.names()), words.attributes_of(gold), words.relations_of(gold)

    def _carried_over(self, classes: NDArray, attributes: NDArray, relations: NDArray, rows: NDArray) -> Any:
        """The targets of regions that lie on the gold objects `rows`, or on none."""
        none = len(self.vocabulary.relations)
        relations = _pick(_pick(relations, rows, none).T, rows, none).T
        return _pick(classes, rows, len(self.vocabulary.names)), _pick(attributes, rows), relations

    def _stack(self, targets: list[Any]) -> Targets:
        classes, attributes, relations = zip(*targets, strict=True)
        return Targets(_pad(classes), _pad(attributes), _pad(relations, len(self.vocabulary.relations), axes=2))
