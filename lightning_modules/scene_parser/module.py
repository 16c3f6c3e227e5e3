"""The scene parser: training its graph heads on a frozen detector's regions, and running them."""

from collections.abc import Collection, Iterable, Iterator, Sequence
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
from datamodules.splits import ImageSplit, Split
from datamodules.tasks.scene_graphs import SceneGraphs
from lightning_modules.inference import Placement, inference_on
from lightning_modules.scene_parser.calibration import calibrated_boosts
from lightning_modules.scene_parser.detector_choice import (
    DetectorSettings,
    choose_detector,
    owl_settings,
    rcnn_settings,
    refuse_unused,
)
from lightning_modules.scene_parser.detector_training import DetectorTraining
from lightning_modules.scene_parser.graph_batches import GraphBatch, GraphCollator
from lightning_modules.scene_parser.photo_batches import PhotoBatch, PhotoCollator
from lightning_modules.scene_parser.records import scene_record
from lightning_modules.scene_parser.region_cache import RegionCache, detect_regions, with_file_regions
from lightning_modules.training.trained import TrainedStage
from models.scene_parser.back_ends import build_detector
from models.scene_parser.decoding import Boosts, decode
from models.scene_parser.detector import RegionDetector
from models.scene_parser.faster_rcnn import FasterRcnn
from models.scene_parser.graph import NOT_GIVEN, PRIORS, GraphHeads, Nodes
from models.scene_parser.pairs import mirrored
from models.scene_parser.vocabulary import SceneVocabulary, SceneWords
from vqa_core.errors import InputError, require_choice
from vqa_core.geometry import SIDEWAYS
from vqa_core.record import Record
from vqa_core.scene import Scene

OWN_REGIONS = "scene parser"
"""How the extractor of a scene parser's own regions begins."""
GRAPHS_PER_BATCH = 32
CALIBRATION_IMAGES = 512


class SceneParser(TrainedStage):
    """Graph R-CNN, which turns an image's regions into a scene graph.

    `detector` and `start` are the arguments of `build_detector`, and `graph` those of `GraphHeads`. Without a
    `detector`, it reads the regions of a feature file, which `file_extractor` describes. Unless it is to
    `learn_left_right`, those two relations come from the boxes by rule. A Record's scene has the facts whose confidence
    reaches `threshold`. The buffer `boosts` [3] holds the calibrated `Boosts`.
    """

    answers_questions = False
    boosts: Tensor

    def __init__(
        self,
        *,
        words: SceneWords,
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
        self.vocabulary = SceneVocabulary(**words)
        self.threshold = threshold
        self.detector_training = detector_training
        self.collate = GraphCollator(self.vocabulary)
        self.graph = GraphHeads(vocabulary=self.vocabulary, **graph)
        self.is_control = graph["prior"] == "alone"
        self.detector: RegionDetector | None = None
        if detector:
            self.detector = build_detector(**detector, **(start or {}), classes=len(self.vocabulary.names))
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
        """Returns a parser to train on `data`, which is new or starts from the checkpoint `init`.

        `given` are the options that the command names. Those for another kind of detector are refused.
        """
        detector = choose_detector(detector, pretrained)
        require_choice("model.prior", prior, PRIORS)
        split = data.training.as_images
        split = data.training.as_images
        if init:  # its vocabulary stays
            module = cls.started_from(init, **options)
            refuse_unused(module.hparams["detector"]["kind"] if module.detector else "regions", given)
            module._count_relations(split)
            return module

        refuse_unused(detector, given)
        words = SceneVocabulary.of(_gold_scenes(split), **vocabulary, sideways=learn_left_right)
        if not words.names:
            raise InputError(f"The training graphs in {data.reader.root} have no objects.")
        file_extractor = None
        if detector == "regions":
            file_extractor = split.file_regions.extractor
            settings = DetectorSettings({}, {}, split.file_regions.feature_size)
        elif detector == "owl":
            settings = owl_settings(**owl, names=words.names, scenes=_gold_scenes(split))
        else:
            settings = rcnn_settings(detector, pretrained, backbone, detectron2, rcnn)
        module = cls(
            words=words.words(),
            detector=settings.stored or None,
            start=settings.start,
            file_extractor=file_extractor,
            graph=graph | {"prior": prior, "feature_size": settings.feature_size},
            learn_left_right=learn_left_right,
            **options,
        )
        module._count_relations(split)
        return module

    def _count_relations(self, split: ImageSplit) -> None:
        """Adds the split's gold graphs to the frequency prior."""
        words = self.vocabulary
        graphs = ((words.classes_of(scene.names()), words.relations_of(scene)) for scene in _gold_scenes(split))
        self.graph.frequency.count(graphs)

    @classmethod
    def for_evaluation(cls, checkpoint: Path, prior_alone: bool, threshold: float) -> Self:
        """Loads a checkpoint. With `prior_alone`, a control, its relations are the frequency prior's."""
        module = cls.load(checkpoint, threshold=threshold)
        if prior_alone:
            module.graph.prior = "alone"
            module.is_control = True
        return module

    def make_task(self, data: DataModule) -> SceneGraphs:
        def detect(split: ImageSplit) -> ImageSamples:
            return self.with_regions(split, self.placement, data.workers)

        return SceneGraphs(data, detect, reads_photos=self.detector is not None)

    def pretraining(self, data: DataModule) -> tuple[str, DetectorTraining, int] | None:
        """Returns the detector's training, with its name and its epochs, or None if there is no detector to train."""
        if not (isinstance(self.detector, FasterRcnn) and self.detector_training):
            return None
        split = data.training.as_images
        settings = dict(self.detector_training)
        epochs = settings.pop("epochs")
        photos = ImageSamples(split.well_shaped_ids, split.photos, split.gold_scenes)
        collate = self.photo_collator()
        training = DetectorTraining(self.detector, photos=photos, collate=collate, workers=data.workers, **settings)
        return "detector", training, epochs

    def setup(self, stage: str) -> None:
        """Freezes the detector, since the heads train on its cached regions."""
        super().setup(stage)
        if self.detector:
            self.detector.requires_grad_(False)

    def facts(self) -> dict[str, Any]:
        return {"extractor": self.own_extractor()}

    def own_extractor(self) -> str:
        """Returns a name for the regions that the graph heads read. It changes with any of the detector's weights."""
        if self.detector is None:
            return self.hparams["file_extractor"]
        digest = sha256(repr((self.hparams["detector"], self.hparams["max_objects"])).encode())
        for weights in self.detector.state_dict().values():
            digest.update(weights.cpu().numpy().tobytes())
        return f"{OWN_REGIONS} {digest.hexdigest()[:12]}, {self.detector.feature_size} wide"

    def with_regions(self, split: Split, placement: Placement, workers: int) -> ImageSamples:
        """Returns a split's images with the regions that the graph heads read. A detector's come from the cache."""
        extractor = self.own_extractor()
        if self.detector is None:
            return with_file_regions(split, extractor)
        cache = RegionCache(self, self.photo_collator(), self.read_photos, extractor, placement, workers)
        return cache.with_regions(split)

    def photo_collator(self) -> PhotoCollator:
        """Returns what batches photos as the detector needs them."""
        assert self.detector is not None
        return PhotoCollator(self.detector.side, self.vocabulary, self.detector.resample, self.detector.pads)

    def read_photos(self, batch: PhotoBatch) -> Iterator[tuple[Detections, Detections]]:
        """Yields each image's detected regions, and its gold boxes with their features."""
        assert self.detector is not None
        return detect_regions(self.detector, batch, self.hparams["max_objects"])

    def training_step(self, batch: GraphBatch) -> Tensor:
        loss = self.loss(batch)
        self.log("train/loss", loss)
        return loss

    def loss(self, batch: GraphBatch) -> Tensor:
        """Returns the heads' summed losses on the detected regions, and on the gold boxes with their classes given.

        Half of the training batches are mirrored, unless left and right are learned.
        """
        assert batch.at_gold_boxes and batch.found_targets and batch.gold_targets
        may_mirror = self.training and not self.hparams["learn_left_right"]
        is_mirrored = may_mirror and torch.rand(()) < 0.5
        losses: list[Tensor] = []
        for nodes, targets in ((batch.found, batch.found_targets), (batch.at_gold_boxes, batch.gold_targets)):
            if is_mirrored:
                nodes = nodes._replace(boxes=mirrored(nodes.boxes))
            losses += self.graph.losses(self._with_scores(nodes), targets).values()
        return torch.stack(losses).sum()

    def predict_step(self, batch: GraphBatch) -> list[Record]:
        samples = batch.samples.all
        scenes = {"sgdet": self.parse(batch)}
        if batch.at_gold_boxes:
            gold_scenes = [sample.gold for sample in samples if sample.gold]
            scenes["sgcls"] = self._decode(batch.at_gold_boxes)
            scenes["predcls"] = self._decode(batch.at_gold_boxes, given=gold_scenes)
        records = []
        for index, sample in enumerate(samples):
            by_setting = {setting: parsed[index] for setting, parsed in scenes.items()}
            records.append(scene_record(sample, by_setting, self.threshold))
        return records

    def predict_with_loss(self, batch: GraphBatch) -> tuple[list[Record], Tensor | None]:
        records = self.predict_step(batch)
        loss = self.loss(batch) if batch.at_gold_boxes else None
        return records, loss

    def parse(self, batch: GraphBatch) -> list[Scene]:
        """Returns the graphs of the detected regions."""
        scenes = self._decode(batch.found)
        for scene, sample in zip(scenes, batch.samples.all, strict=True):
            if sample.labelled:
                self._keep_labels(scene, sample.labelled)
        return scenes

    def _keep_labels(self, scene: Scene, labelled: Scene) -> None:
        """Adds a region file's attributes to a parsed scene, and puts back its names that the heads cannot give."""
        known = set(self.vocabulary.names)
        for index, (node, label) in enumerate(zip(scene.objects, labelled.objects, strict=True)):
            node.attributes.update(label.attributes)
            if label.name not in known:
                scene.objects[index] = replace(node, name=label.name, confidence=label.confidence)

    def _decode(self, nodes: Nodes, given: Sequence[Scene] | None = None) -> list[Scene]:
        """Runs the heads, and returns their graphs. With `given`, the nodes keep the names of those scenes' objects."""
        if not given:
            nodes = nodes._replace(given=torch.full_like(nodes.given, NOT_GIVEN))
        graphs = self.graph(self._with_scores(nodes))
        boosts = Boosts(*self.boosts.tolist())
        by_rule = not self.hparams["learn_left_right"]
        return decode(nodes, graphs, self.vocabulary, boosts=boosts, by_rule=by_rule, given=given)

    def _with_scores(self, nodes: Nodes) -> Nodes:
        """Returns the nodes with the detector's class logits, which follow cheaply from the cached features."""
        if self.detector is None:
            return nodes
        return nodes._replace(scores=self.detector.classify(nodes.features).float())

    def on_validation_start(self) -> None:
        """Calibrates first if a callback may keep this epoch's weights."""
        super().on_validation_start()
        may_be_kept = any(isinstance(callback, ModelCheckpoint) for callback in self.trainer.checkpoint_callbacks)
        if may_be_kept and self.trainer.state.fn == "fit":
            self._calibrate_on_training_images()

    def on_fit_end(self) -> None:
        self._calibrate_on_training_images()

    def _calibrate_on_training_images(self) -> None:
        samples = self.task.training_samples
        first = replace(samples, ids=samples.ids[:CALIBRATION_IMAGES])
        with inference_on(self, first, self.collate, GRAPHS_PER_BATCH, self.placement, title="Calibrating") as batches:
            self.calibrate(batches)

    def calibrate(self, batches: Iterable[GraphBatch]) -> None:
        """Sets `boosts` so that these images' graphs hold as many facts as their gold graphs do."""
        self.boosts.fill_(1)
        gold_scenes = []
        scenes = []
        for batch in batches:
            gold_scenes += [sample.gold for sample in batch.samples.all if sample.gold]
            scenes += self.parse(batch)
        left_out = () if self.hparams["learn_left_right"] else SIDEWAYS
        self.boosts.copy_(torch.tensor(calibrated_boosts(scenes, gold_scenes, left_out)))


def _gold_scenes(split: ImageSplit) -> Iterator[Scene]:
    return (split.gold_scenes[image_id] for image_id in split.image_ids)
