"""The scene parser: training its graph heads on a frozen detector's regions, and running them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from torch import Tensor

from datamodules.datamodule import DataModule
from datamodules.formats.region_files import Detections
from datamodules.samples import ImageSamples
from datamodules.splits import ImageSplit
from datamodules.tasks.scene_graphs import SceneGraphs
from lightning_modules.scene_parser.calibration import calibrated_boosts
from lightning_modules.scene_parser.detector_choice import choose_detector, owl_settings, rcnn_settings, refuse_unused
from lightning_modules.scene_parser.detector_training import DetectorTraining
from lightning_modules.scene_parser.graph_batches import GraphBatch, GraphCollator
from lightning_modules.scene_parser.parsed_scenes import GRAPHS_PER_BATCH, ParsedScenes
from lightning_modules.scene_parser.photo_batches import PhotoBatch, PhotoCollator
from lightning_modules.training.trained import TrainedStage
from models.runtime.memory import halving_on_oom
from models.scene_parser.back_ends import build_detector
from models.scene_parser.decoding import decode
from models.scene_parser.detector import RegionDetector
from models.scene_parser.faster_rcnn import FasterRcnn
from models.scene_parser.graph import NOT_GIVEN, PRIORS, GraphHeads, Nodes
from models.scene_parser.pairs import mirrored
from models.scene_parser.vocabulary import SceneVocabulary
from vqa_core.errors import InputError, require_choice
from vqa_core.geometry import SIDEWAYS
from vqa_core.io.photos import photo_size
from vqa_core.metrics.scenes import match_graphs, ranked_triplets
from vqa_core.record import Mark, Record, Status, TraceStep
from vqa_core.scene import Scene

OWN_REGIONS = "scene parser"
"""How the extractor of a scene parser's own regions begins."""
SHOWN_TRIPLETS, CALIBRATION_IMAGES = 5, 512


class SceneParser(TrainedStage):
    """Without a `detector`, it reads the regions of a feature file, which `file_extractor` describes."""

    answers_questions = False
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
        detector_training: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["start", "threshold", "detector_training"], logger=False)
        self.vocabulary, self.threshold = SceneVocabulary(**words), threshold
        self.detector_training = detector_training
        self.collate = GraphCollator(self.vocabulary)
        self.graph = GraphHeads(vocabulary=self.vocabulary, **graph)
        self.is_control = graph["prior"] == "alone"
        self.detector: RegionDetector | None = None
        if detector:
            self.detector = build_detector(**detector, **start or {}, classes=len(self.vocabulary.names))
        self.register_buffer("boosts", torch.ones(3))

    @classmethod
    def for_data(
        cls,
        data: DataModule,
        *,
        init: Path | None = None,
        given: Collection[str] = (),
        detector: str,
        pretrained: bool,
        backbone: dict[str, Any],
        detectron2: dict[str, Any],
        rcnn: dict[str, Any],
        owl: dict[str, Any],
        vocabulary: dict[str, int],
        graph: dict[str, Any],
        prior: str,
        learn_left_right: bool,
        **options: Any,
    ) -> Self:
        """`given` are the options that the command names."""
        detector = choose_detector(detector, pretrained)
        require_choice("model.prior", prior, PRIORS)
        split = data.training.as_images
        gold_scenes, ids = split.gold_scenes, split.image_ids
        if init:  # its vocabulary stays
            module = cls.started_from(init, **options)
            refuse_unused(module.hparams["detector"]["kind"] if module.detector else "regions", given)
            return module._with_prior_of(split)
        refuse_unused(detector, given)
        words = SceneVocabulary.of((gold_scenes[key] for key in ids), **vocabulary, sideways=learn_left_right)
        if not words.names:
            raise InputError(f"The training graphs in {data.reader.root} have no objects.")
        store = split.file_regions if detector == "regions" else None
        if store:
            settings, start, feature_size = None, None, store.feature_size
        elif detector == "owl":
            settings, start, feature_size = owl_settings(
                **owl, names=words.names, scenes=(gold_scenes[key] for key in ids)
            )
        else:
            settings, start, feature_size = rcnn_settings(detector, pretrained, backbone, detectron2, rcnn)
        module = cls(
            words=words.words(),
            detector=settings,
            start=start,
            file_extractor=store.extractor if store else None,
            graph=graph | {"prior": prior, "feature_size": feature_size},
            learn_left_right=learn_left_right,
            **options,
        )
        return module._with_prior_of(split)

    def _with_prior_of(self, split: ImageSplit) -> Self:
        words, scenes = self.vocabulary, (split.gold_scenes[key] for key in split.image_ids)
        self.graph.frequency.count((words.classes_of(scene.names()), words.relations_of(scene)) for scene in scenes)
        return self

    @classmethod
    def for_evaluation(cls, checkpoint: Path, prior_alone: bool, threshold: float) -> Self:
        module = cls.load(checkpoint, threshold=threshold)
        if prior_alone:
            module.graph.prior, module.is_control = "alone", True
        return module

    def make_task(self, data: DataModule) -> SceneGraphs:
        def detect(split: ImageSplit) -> ImageSamples:
            return ParsedScenes(self, self.placement, data.workers).images(split)

        return SceneGraphs(data, detect, reads_photos=self.detector is not None)

    def pretraining(self, data: DataModule) -> tuple[str, DetectorTraining, int] | None:
        if not (isinstance(self.detector, FasterRcnn) and self.detector_training):
            return None
        split, settings = data.training.as_images, dict(self.detector_training)
        photos, epochs = ImageSamples(split.well_shaped_ids, split.photos, split.gold_scenes), settings.pop("epochs")
        loading: dict[str, Any] = {"photos": photos, "collate": self.photo_collator(), "workers": data.workers}
        return "detector", DetectorTraining(self.detector, **loading, **settings), epochs

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if self.detector:
            self.detector.requires_grad_(False)

    def on_validation_start(self) -> None:
        super().on_validation_start()
        is_kept = any(isinstance(callback, ModelCheckpoint) for callback in self.trainer.checkpoint_callbacks)
        if is_kept and self.trainer.state.fn == "fit":  # any epoch's weights may be the ones that are used
            self._calibrate_on_training_images()

    def on_fit_end(self) -> None:
        self._calibrate_on_training_images()

    def _calibrate_on_training_images(self) -> None:
        samples = self.task.training_samples
        some, parsing = replace(samples, ids=samples.ids[:CALIBRATION_IMAGES]), ParsedScenes(self, self.placement)
        with parsing.batches(some, self.collate, GRAPHS_PER_BATCH, "Calibrating") as batches:
            self.calibrate(batches)

    def facts(self) -> dict[str, Any]:
        return {"extractor": self.own_extractor()}

    def own_extractor(self) -> str:
        """Names the regions that the graph heads read. It changes with any of the detector's weights."""
        if self.detector is None:
            return self.hparams["file_extractor"]
        digest = sha256(repr((self.hparams["detector"], self.hparams["max_objects"])).encode())
        for weights in self.detector.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        return f"{OWN_REGIONS} {digest.hexdigest()[:12]}, {self.detector.feature_size} wide"

    def photo_collator(self) -> PhotoCollator:
        assert self.detector is not None
        return PhotoCollator(self.detector.side, self.vocabulary, self.detector.resample, self.detector.pads)

    def read_photos(self, batch: PhotoBatch) -> Iterator[tuple[Detections, Detections]]:
        """Each image's detected regions, and its gold boxes with their features."""
        detector = self.detector
        assert detector is not None
        in_square = [boxes * extent for boxes, extent in zip(batch.boxes, batch.extents, strict=True)]

        def detect(rows: list[int]) -> list[tuple[Tensor, Tensor]]:
            part = slice(rows[0], rows[-1] + 1)
            return detector.regions(batch.pixels[part], in_square[part], self.hparams["max_objects"])

        advice = "Use trainer.accelerator=cpu, or a scene parser that is trained with size=small."
        regions = halving_on_oom(detect, list(range(len(batch.ids))), "The scene parser's detector", advice)
        for key, (found, rows), gold_boxes, extent in zip(batch.ids, regions, batch.boxes, batch.extents, strict=True):
            boxes = (found / extent).clamp(max=1)
            yield (
                Detections(key, 1, 1, boxes.cpu().numpy(), rows[: len(boxes)].cpu().numpy()),
                Detections(key, 1, 1, gold_boxes.cpu().numpy(), rows[len(boxes) :].cpu().numpy()),
            )

    def _scored(self, nodes: Nodes) -> Nodes:
        """The detector's class scores follow cheaply from its features, so they are not stored."""
        return nodes._replace(scores=self.detector.classify(nodes.features).float()) if self.detector else nodes

    def training_step(self, batch: GraphBatch) -> Tensor:
        loss = self.loss(batch)
        self.log("train/loss", loss)
        return loss

    def loss(self, batch: GraphBatch) -> Tensor:
        """The heads learn on the detected regions, and on the gold boxes with their classes given."""
        assert batch.at_gold_boxes and batch.found_targets and batch.gold_targets
        views = [(batch.found, batch.found_targets), (batch.at_gold_boxes, batch.gold_targets)]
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
        self.boosts.fill_(1)
        gold_scenes, scenes = [], []
        for batch in batches:
            gold_scenes += [sample.gold for sample in batch.samples.all if sample.gold]
            scenes += self.parse(batch)
        left_out = () if self.hparams["learn_left_right"] else SIDEWAYS
        self.boosts.copy_(torch.tensor(calibrated_boosts(scenes, gold_scenes, left_out)))

    def predict_with_loss(self, batch: GraphBatch) -> tuple[list[Record], Tensor | None]:
        return self.predict_step(batch), self.loss(batch) if batch.at_gold_boxes else None

    def predict_step(self, batch: GraphBatch) -> list[Record]:
        samples, scenes = batch.samples.all, {"sgdet": self.parse(batch)}
        if batch.at_gold_boxes:
            scenes["sgcls"] = self._decode(batch.at_gold_boxes)
            scenes["predcls"] = self._decode(batch.at_gold_boxes, [sample.gold for sample in samples if sample.gold])
        records = []
        for index, sample in enumerate(samples):
            scene, gold = scenes["sgdet"][index], sample.gold
            with suppress(InputError):
                scene.size = gold.size if gold else photo_size(*sample.photos) if len(sample.photos) == 1 else None
            matches = match_graphs(gold, {task: each[index] for task, each in scenes.items()}) if gold else None
            likely = scene.likely(self.threshold)
            records.append(Record(sample.id, None, Status.OK, None, _trace(likely), scene=likely, matches=matches))
        return records


def _trace(scene: Scene) -> tuple[TraceStep, ...]:
    marks, steps = [Mark(node.name, node.box, node.confidence) for node in scene.objects], []
    for subject, name, target in ranked_triplets(scene, SIDEWAYS)[:SHOWN_TRIPLETS]:
        first, second = scene.objects[subject], scene.objects[target]
        prob = f"{first.relations[target][name]:.2f}"
        steps.append(TraceStep(f"{first.name} {name} {second.name}", prob, (marks[subject], marks[target])))
    return tuple(steps)
