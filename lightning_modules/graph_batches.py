"""From images' samples to the graph heads' tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.scene_parser.graph import NOT_GIVEN, Nodes, Targets
from models.scene_parser.vocabulary import Vocabulary
from vqa_core.question import ImageSample
from vqa_core.regions import best_overlaps
from vqa_core.scene import Regions, Scene


class GraphBatch(NamedTuple):
    """`found` has the detector's regions, and `annotated` the true boxes with their classes given.

    The nodes' `scores` are a region file's labels, or zero. Batches without true graphs have only `found`.
    """

    samples: "Opaque"
    found: Nodes
    annotated: Nodes | None = None
    found_targets: Targets | None = None
    annotated_targets: Targets | None = None


class Opaque:
    """Keeps Lightning from walking through every scene in search of tensors."""

    def __init__(self, samples: list[ImageSample]) -> None:
        self.all = [ImageSample(sample.id, sample.photos, sample.truth, labelled=sample.labelled) for sample in samples]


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
    vocabulary: Vocabulary

    def __call__(self, samples: list[ImageSample]) -> GraphBatch:
        found = [sample.found for sample in samples if sample.found]
        scores = [self._label_scores(len(r.boxes), s.labelled) for r, s in zip(found, samples, strict=True)]
        batch = GraphBatch(Opaque(samples), self._nodes(found, scores))
        if not (truths := [sample.truth for sample in samples if sample.truth]):
            return batch

        annotated, annotated_scores, targets, found_targets = [], [], [], []
        for sample, truth, regions, labels in zip(samples, truths, found, scores, strict=True):
            boxes = truth.boxes().astype(np.float32)
            # A region file has no features at the true boxes, so each takes those of the region that lies on it.
            nearest = best_overlaps(boxes, regions.boxes)
            features = sample.annotated.features if sample.annotated else _pick(regions.features, nearest)
            annotated.append(Regions(boxes, features))
            annotated_scores.append(_pick(labels, nearest))
            targets.append(self._targets(truth))
            found_targets.append(self._carried_over(*targets[-1], best_overlaps(regions.boxes, boxes)))
        return batch._replace(
            annotated=self._nodes(annotated, annotated_scores, truths),
            found_targets=self._stack(found_targets),
            annotated_targets=self._stack(targets),
        )

    def _label_scores(self, count: int, labelled: Scene | None) -> NDArray[np.float32]:
        """Logits [R, classes + 1] under which each region's label has its confidence."""
        scores = np.zeros((count, len(self.vocabulary.names) + 1), np.float32)
        if labelled:
            chances = np.array([node.confidence for node in labelled.objects]).clip(0.01, 0.99)
            odds = chances / (1 - chances) * len(self.vocabulary.names)
            scores[np.arange(count), self.vocabulary.classes_of(labelled.names())] = np.log(odds)
        return scores

    def _nodes(self, regions: list[Regions], scores: list[NDArray], truths: list[Scene] | None = None) -> Nodes:
        boxes, features = _pad([each.boxes for each in regions]), _pad([each.features for each in regions])
        is_node = _pad([np.ones(len(each), bool) for each in scores])
        given, categories = torch.full(is_node.shape, NOT_GIVEN), torch.zeros(*is_node.shape, 1)
        if truths:
            given = _pad([self.vocabulary.classes_of(truth.names()) for truth in truths], NOT_GIVEN)
            categories = _pad([self.vocabulary.categories_of(truth.names()) for truth in truths])
        return Nodes(boxes.float(), features.float(), _pad(scores), is_node, given, categories)

    def _targets(self, truth: Scene) -> tuple[NDArray, NDArray, NDArray]:
        words = self.vocabulary
        return words.classes_of(truth.names()), words.attributes_of(truth), words.relations_of(truth)

    def _carried_over(self, classes: NDArray, attributes: NDArray, relations: NDArray, rows: NDArray) -> Any:
        """The targets of regions that lie on the true objects `rows`, or on none."""
        none = len(self.vocabulary.relations)
        relations = _pick(_pick(relations, rows, none).T, rows, none).T
        return _pick(classes, rows, len(self.vocabulary.names)), _pick(attributes, rows), relations

    def _stack(self, targets: list[Any]) -> Targets:
        classes, attributes, relations = zip(*targets, strict=True)
        return Targets(_pad(classes), _pad(attributes), _pad(relations, len(self.vocabulary.relations), axes=2))
