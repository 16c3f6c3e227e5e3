"""From images' samples to the graph heads' tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from models.scene_parser.graph import NOT_GIVEN, Nodes, Targets
from models.scene_parser.vocabulary import SceneVocabulary
from vqa_core.question import ImageSample
from vqa_core.regions import best_overlaps
from vqa_core.scene import Regions, Scene


class HiddenSamples:
    """A batch's samples without their regions. It keeps Lightning from walking every scene in search of tensors."""

    def __init__(self, samples: list[ImageSample]) -> None:
        self.all = [ImageSample(sample.id, sample.photos, sample.gold, labelled=sample.labelled) for sample in samples]


class GraphBatch(NamedTuple):
    """The graph heads' input: the detector's regions, `found`, and the gold boxes with their classes given.

    The nodes' `scores` are a region file's labels, or zero. Batches without gold graphs have only `found`.
    """

    samples: HiddenSamples
    found: Nodes
    at_gold_boxes: Nodes | None = None
    found_targets: Targets | None = None
    gold_targets: Targets | None = None


class _ImageTargets(NamedTuple):
    """One image's `Targets`: `classes` [N], `attributes` [N, attributes] and `relations` [N, N]."""

    classes: NDArray[np.int64]
    attributes: NDArray[np.float32]
    relations: NDArray[np.int64]


@dataclass
class GraphCollator:
    """Makes a `GraphBatch` of samples that have their regions."""

    vocabulary: SceneVocabulary

    def __call__(self, samples: list[ImageSample]) -> GraphBatch:
        found = [sample.found for sample in samples if sample.found]
        scores = [self._label_scores(regions, sample.labelled) for regions, sample in zip(found, samples, strict=True)]
        batch = GraphBatch(HiddenSamples(samples), self._nodes(found, scores))
        gold_scenes = [sample.gold for sample in samples if sample.gold]
        if not gold_scenes:
            return batch

        at_gold_boxes = []
        gold_scores = []
        gold_targets = []
        found_targets = []
        for sample, gold, regions, region_scores in zip(samples, gold_scenes, found, scores, strict=True):
            gold_boxes = gold.boxes().astype(np.float32)
            # A region file has no features at the gold boxes, so each takes those of the region that lies on it.
            nearest = best_overlaps(gold_boxes, regions.boxes)
            features = sample.at_gold_boxes.features if sample.at_gold_boxes else _pick(regions.features, nearest)
            at_gold_boxes.append(Regions(gold_boxes, features))
            gold_scores.append(_pick(region_scores, nearest))
            targets = self._targets(gold)
            gold_targets.append(targets)
            found_targets.append(self._carried_over(targets, best_overlaps(regions.boxes, gold_boxes)))
        return batch._replace(
            at_gold_boxes=self._nodes(at_gold_boxes, gold_scores, gold_scenes),
            found_targets=self._stack(found_targets),
            gold_targets=self._stack(gold_targets),
        )

    def _label_scores(self, regions: Regions, labelled: Scene | None) -> NDArray[np.float32]:
        """Returns logits [R, classes + 1] under which each region's label has its confidence, or zeros without any."""
        count = len(regions.boxes)
        scores = np.zeros((count, len(self.vocabulary.names) + 1), np.float32)
        if labelled:
            probs = np.array([node.confidence for node in labelled.objects]).clip(0.01, 0.99)
            odds = probs / (1 - probs) * len(self.vocabulary.names)
            scores[np.arange(count), self.vocabulary.classes_of(labelled.names())] = np.log(odds)
        return scores

    def _nodes(self, regions: list[Regions], scores: list[NDArray], gold_scenes: list[Scene] | None = None) -> Nodes:
        """Pads the images' regions into one batch. With `gold_scenes`, the nodes' classes are given."""
        is_node = _pad([np.ones(len(each), bool) for each in scores])
        if gold_scenes:
            given = _pad([self.vocabulary.classes_of(gold.names()) for gold in gold_scenes], NOT_GIVEN)
            categories = _pad([self.vocabulary.categories_of(gold.names()) for gold in gold_scenes])
        else:
            given = torch.full(is_node.shape, NOT_GIVEN)
            categories = torch.zeros(*is_node.shape, 1)
        return Nodes(
            boxes=_pad([each.boxes for each in regions]).float(),
            features=_pad([each.features for each in regions]).float(),
            scores=_pad(scores),
            is_node=is_node,
            given=given,
            categories=categories,
        )

    def _targets(self, gold: Scene) -> _ImageTargets:
        words = self.vocabulary
        return _ImageTargets(words.classes_of(gold.names()), words.attributes_of(gold), words.relations_of(gold))

    def _carried_over(self, gold: _ImageTargets, rows: NDArray[np.int64]) -> _ImageTargets:
        """Returns the targets of regions that lie on the gold objects `rows` [R], where -1 is the background."""
        background = len(self.vocabulary.names)
        no_relation = len(self.vocabulary.relations)
        by_subject = _pick(gold.relations, rows, no_relation)
        relations = _pick(by_subject.T, rows, no_relation).T
        return _ImageTargets(_pick(gold.classes, rows, background), _pick(gold.attributes, rows), relations)

    def _stack(self, targets: list[_ImageTargets]) -> Targets:
        """Pads the images' targets into one batch."""
        no_relation = len(self.vocabulary.relations)
        return Targets(
            classes=_pad([each.classes for each in targets]),
            attributes=_pad([each.attributes for each in targets]),
            relations=_pad([each.relations for each in targets], no_relation, axes=2),
        )


def _pad(arrays: Sequence[NDArray], fill: float = 0, axes: int = 1) -> Tensor:
    """Stacks arrays whose first `axes` axes differ in length. There is room for one node at least."""
    longest = max(1, *map(len, arrays))
    shape = (len(arrays), *[longest] * axes, *arrays[0].shape[axes:])
    padded = np.full(shape, fill, arrays[0].dtype)
    for row, array in zip(padded, arrays, strict=True):
        corner = (slice(len(array)),) * axes
        row[corner] = array
    return torch.from_numpy(padded)


def _pick(values: NDArray, rows: NDArray[np.int64], fill: float = 0) -> NDArray:
    """Returns these `rows` of `values`, where row -1 is a row of `fill`."""
    filler = np.full((1, *values.shape[1:]), fill, values.dtype)
    return np.concatenate([values, filler])[rows]
