"""The scene parser: training its graph heads on a frozen detector's regions, and running them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from datamodules.base import TRAIN
from datamodules.gqa_images import GQAImages
from datamodules.region_files import Detections
from lightning_modules.graph_batches import GraphBatch, GraphCollator
from lightning_modules.photo_batches import PhotoBatch, PhotoCollator
from lightning_modules.stage import TrainedStage
from models.scene_parser.back_ends import DETECTORS, build_detector, detectron2_settings
from models.scene_parser.decoding import decode
from models.scene_parser.detector import Detector
from models.scene_parser.graph import NOT_GIVEN, PRIORS, GraphHeads, Nodes
from models.scene_parser.pairs import mirrored
from models.scene_parser.vocabulary import Vocabulary
from vqa_core.errors import InputError, require_choice
from vqa_core.geometry import SIDEWAYS
from vqa_core.metrics.scenes import match_graphs, ranked_triplets
from vqa_core.photos import photo_size
from vqa_core.record import Mark, Record, Status, TraceStep
from vqa_core.scene import Scene

OWN_REGIONS = "scene parser"
"""How the extractor of a scene parser's own regions begins."""
SHOWN_TRIPLETS = 5


class SceneParser(TrainedStage):
    """Without a `detector`, it reads the regions of a feature file, which `file_extractor` describes."""

    boosts: Tensor

    def __init__(
        self,
        *,
        words: dict[str, Any],
        detector: dict[str, Any] | None,
        file_extractor: str | None,
        max_objects: int,
        graph: dict[str, Any],
        learn_left_right: bool,
        lr: float,
        weight_decay: float,
        start: dict[str, Any] | None = None,
        threshold: float = 0.5,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["start", "threshold"], logger=False)
        self.vocabulary, self.threshold = Vocabulary(**words), threshold
        self.collate = GraphCollator(self.vocabulary)
        self.graph = GraphHeads(vocabulary=self.vocabulary, **graph)
        self.detector: Detector | None = None
        if detector:
            self.detector = build_detector(**detector, **start or {}, classes=len(self.vocabulary.names))
        self.register_buffer("boosts", torch.ones(3))

    @classmethod
    def for_data(
        cls,
        data: GQAImages,
        *,
        detector: str,
        pretrained: bool,
        backbone: dict[str, Any],
        detectron2: dict[str, Any],
        rcnn: dict[str, Any],
        vocabulary: dict[str, int],
        graph: dict[str, Any],
        prior: str,
        learn_left_right: bool,
        **options: Any,
    ) -> Self:
        require_choice("model.detector", detector, DETECTORS)
        require_choice("model.prior", prior, PRIORS)
        truths, ids = data.truths(TRAIN), data.image_ids(TRAIN)
        words = Vocabulary.of((truths[key] for key in ids), **vocabulary, sideways=learn_left_right)
        if not words.names:
            raise InputError(f"The training graphs in {data.root} have no objects.")
        store = data.file_regions(TRAIN) if detector == "regions" else None
        settings, weights = detectron2_settings(**detectron2) if detector == "detectron2" else ({}, None)
        module = cls(
            words=words.words(),
            detector=None if store else {"kind": detector, "backbone": backbone, **rcnn, **settings},
            start={"pretrained": pretrained, "weights": weights},
            file_extractor=store.extractor if store else None,
            graph=graph | {"prior": prior, "feature_size": store.feature_size if store else rcnn["feature_size"]},
            learn_left_right=learn_left_right,
            **options,
        )
        scenes = (truths[key] for key in ids)
        module.graph.frequency.count((words.classes_of(scene.names()), words.relations_of(scene)) for scene in scenes)
        return module

    @classmethod
    def for_evaluation(cls, checkpoint: Path, prior_alone: bool, threshold: float) -> Self:
        module = cls.load(checkpoint, threshold=threshold)
        if prior_alone:
            module.graph.prior = "alone"
        return module

    def extractor(self) -> str:
        """Names the regions that the graph heads read. It changes with any of the detector's weights."""
        if self.detector is None:
            return self.hparams["file_extractor"]
        digest = sha256(repr((self.hparams["detector"], self.hparams["max_objects"])).encode())
        for weights in self.detector.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        return f"{OWN_REGIONS} {digest.hexdigest()[:12]}, {self.detector.feature_size} wide"

    def photo_collator(self) -> PhotoCollator:
        return PhotoCollator(self.hparams["detector"]["side"], self.vocabulary)

    def read_photos(self, batch: PhotoBatch) -> Iterator[tuple[Detections, Detections]]:
        """Each image's detected regions, and its true boxes with their features."""
        assert self.detector is not None
        maps = self.detector.see(batch.pixels)
        found = self.detector.detect(batch.pixels, maps, self.hparams["max_objects"])
        features = self.detector.describe_boxes(
            maps, [torch.cat(pair) for pair in zip(found, batch.boxes, strict=True)]
        )
        for key, boxes, true_boxes, rows in zip(batch.ids, found, batch.boxes, features, strict=True):
            yield (
                Detections(key, 1, 1, boxes.cpu().numpy(), rows[: len(boxes)].cpu().numpy()),
                Detections(key, 1, 1, true_boxes.cpu().numpy(), rows[len(boxes) :].cpu().numpy()),
            )

    def _scored(self, nodes: Nodes) -> Nodes:
        """The detector's class scores are one linear layer away from its features, so they are not stored."""
        return nodes._replace(scores=self.detector.classify(nodes.features).float()) if self.detector else nodes

    def training_step(self, batch: GraphBatch) -> Tensor:
        loss = self.loss(batch)
        self.log("train/loss", loss)
        return loss

    def loss(self, batch: GraphBatch) -> Tensor:
        """The heads learn on the detected regions, and on the true boxes with their classes given."""
        assert batch.annotated and batch.found_targets and batch.annotated_targets
        views = [(batch.found, batch.found_targets), (batch.annotated, batch.annotated_targets)]
        if self.training and not self.hparams["learn_left_right"] and torch.rand(()) < 0.5:
            views = [(nodes._replace(boxes=mirrored(nodes.boxes)), targets) for nodes, targets in views]
        losses = [loss for nodes, targets in views for loss in self.graph.losses(self._scored(nodes), targets).values()]
        return torch.stack(losses).sum()

    def parse(self, batch: GraphBatch) -> list[Scene]:
        """The graphs of the detected regions. A region file's attributes stay, and so do names that the heads lack."""
        scenes, known = self._decode(batch.found), set(self.vocabulary.names)
        for scene, sample in zip(scenes, batch.samples.all, strict=True):
            for node, label in zip(scene.objects, sample.labelled.objects, strict=True) if sample.labelled else ():
                node.attributes |= label.attributes
                if label.name not in known:
                    node.name, node.confidence = label.name, label.confidence
        return scenes

    def _decode(self, nodes: Nodes, given: Sequence[Scene] | None = None) -> list[Scene]:
        """With `given`, the nodes are those scenes' objects, and keep their names."""
        if not given:
            nodes = nodes._replace(given=torch.full_like(nodes.given, NOT_GIVEN))
        graphs, by_rule = self.graph(self._scored(nodes)), not self.hparams["learn_left_right"]
        return decode(nodes, graphs, self.vocabulary, boosts=self.boosts.tolist(), by_rule=by_rule, given=given)

    def calibrate(self, batches: Iterable[GraphBatch]) -> None:
        """Raises the odds of names, attributes and relations until as many pass one half as the true graphs hold.

        A right label shares its chance with its synonyms and with "not annotated", and the executor takes one half
        for true. Odds are never lowered.
        """
        self.boosts.fill_(1)
        left_out = () if self.hparams["learn_left_right"] else SIDEWAYS
        truths, scenes = [], []
        for batch in batches:
            truths += [_confidences(sample.truth, left_out) for sample in batch.samples.all if sample.truth]
            scenes += [_confidences(scene, left_out) for scene in self.parse(batch)]
        for kind in range(len(self.boosts)):
            ours = sorted((confidence for scene in scenes for confidence in scene[kind]), reverse=True)
            if best := ours[: sum(len(truth[kind]) for truth in truths)]:
                self.boosts[kind] = max(1 / max(best[-1], 0.02) - 1, 1)

    def predict_step(self, batch: GraphBatch) -> list[Record]:
        samples, scenes = batch.samples.all, {"sgdet": self.parse(batch)}
        if batch.annotated:
            scenes["sgcls"] = self._decode(batch.annotated)
            scenes["predcls"] = self._decode(batch.annotated, [sample.truth for sample in samples if sample.truth])
        records = []
        for index, sample in enumerate(samples):
            scene, truth = scenes["sgdet"][index], sample.truth
            with suppress(InputError):
                scene.size = truth.size if truth else photo_size(*sample.photos) if len(sample.photos) == 1 else None
            matches = match_graphs(truth, {task: each[index] for task, each in scenes.items()}) if truth else None
            likely = scene.likely(self.threshold)
            records.append(Record(sample.id, None, Status.OK, None, _trace(likely), scene=likely, matches=matches))
        return records


def _confidences(scene: Scene, left_out: Sequence[str]) -> list[list[float]]:
    """Those of the names, of the attributes, and of the relations."""
    edges = [edge for node in scene.objects for edge in node.relations.values()]
    return [
        [node.confidence for node in scene.objects],
        [confidence for node in scene.objects for confidence in node.attributes.values()],
        [confidence for edge in edges for name, confidence in edge.items() if name not in left_out],
    ]


def _trace(scene: Scene) -> tuple[TraceStep, ...]:
    marks, steps = [Mark(node.name, node.box, node.confidence) for node in scene.objects], []
    for subject, name, target in ranked_triplets(scene, SIDEWAYS)[:SHOWN_TRIPLETS]:
        first, second = scene.objects[subject], scene.objects[target]
        chance = f"{first.relations[target][name]:.2f}"
        steps.append(TraceStep(f"{first.name} {name} {second.name}", chance, (marks[subject], marks[target])))
    return tuple(steps)
