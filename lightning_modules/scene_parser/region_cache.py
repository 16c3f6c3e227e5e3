"""The regions that the graph heads read: a region file's, or a detector's, which are computed once and cached."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pytorch_lightning import LightningModule
from torch import Tensor

from datamodules.formats.region_files import Detections, has_labelled_regions
from datamodules.samples import ImageSamples
from datamodules.splits import ImageSplit, Split
from datamodules.storage.region_store import FORMAT, RegionStore, StoreWriter, merge_stores, require_extractor
from lightning_modules.inference import Placement, inference_on
from lightning_modules.scene_parser.photo_batches import PhotoBatch, PhotoCollator
from lightning_modules.shards import Shards
from models.runtime.memory import halving_on_oom
from models.scene_parser.detector import RegionDetector
from vqa_core.errors import InputError
from vqa_core.io.cache import build_once, digest, fingerprint, results_folder
from vqa_core.io.identity import code_digest
from vqa_core.io.photos import open_photo

PHOTOS_PER_BATCH = 8
_FOUND = "found.h5"
"""The store of detected regions that is written beside that of the gold boxes."""
log = logging.getLogger(__name__)


def with_file_regions(split: Split, extractor: str) -> ImageSamples:
    """Returns a split's images with the regions of its feature files, which must be those of `extractor`."""
    samples = _images_of(split)
    found = split.file_regions
    photos = split.find_photos()
    require_extractor("The scene parser", extractor, found.extractor)
    labelled = split.region_scenes if has_labelled_regions(split.reader.folder) else None
    return replace(samples, photos=photos, found=found, labelled=labelled)


def detect_regions(
    detector: RegionDetector, batch: PhotoBatch, max_objects: int
) -> Iterator[tuple[Detections, Detections]]:
    """Yields each image's detected regions, and its gold boxes with their features.

    Boxes are fractions of the photo's sides. A batch that does not fit in memory is halved.
    """
    gold_in_square = [boxes * extent for boxes, extent in zip(batch.boxes, batch.extents, strict=True)]

    def detect(rows: list[int]) -> list[tuple[Tensor, Tensor]]:
        part = slice(rows[0], rows[-1] + 1)
        return detector.regions(batch.pixels[part], gold_in_square[part], max_objects)

    advice = "Use trainer.accelerator=cpu, or a scene parser that is trained with size=small."
    regions = halving_on_oom(detect, list(range(len(batch.ids))), "The scene parser's detector", advice)
    for index, (found_in_square, features) in enumerate(regions):
        image_id = batch.ids[index]
        boxes = (found_in_square / batch.extents[index]).clamp(max=1)
        found = _detections(image_id, boxes, features[: len(boxes)])
        at_gold_boxes = _detections(image_id, batch.boxes[index], features[len(boxes) :])
        yield found, at_gold_boxes


def _detections(image_id: str, boxes: Tensor, features: Tensor) -> Detections:
    """Returns regions as a store takes them, for `boxes` [R, 4] that are fractions of the photo's sides."""
    return Detections(image_id, width=1, height=1, boxes=boxes.cpu().numpy(), features=features.cpu().numpy())


@dataclass
class RegionCache:
    """Runs a scene parser's detector on the photos whose regions the cache lacks.

    `collate` and `read_photos` are those of `parser`, and `extractor` names its detector's weights.
    """

    parser: LightningModule
    collate: PhotoCollator
    read_photos: Callable[[PhotoBatch], Iterator[tuple[Detections, Detections]]]
    extractor: str
    placement: Placement
    workers: int

    def with_regions(self, split: Split) -> ImageSamples:
        """Returns a split's images with their detected regions, and with features at their gold boxes, if any."""
        samples = replace(_images_of(split), photos=split.photos)
        code = (code_digest(type(self.parser)), self.placement.precision)
        photo_files = [path for image_id in samples.ids for path in split.photos[image_id]]
        stem = f"regions-v{FORMAT}-{digest(self.extractor, code, samples.ids, fingerprint(photo_files))}"
        if samples.gold_scenes:
            samples.at_gold_boxes = self._gold_box_store(split, samples, stem)
        samples.found = self._found_store(split, samples, stem)
        for cause in samples.unreadable.values():
            log.warning("%s Its questions count as failed, and are not trained on.", cause)
        return samples

    def _found_store(self, split: Split, samples: ImageSamples, stem: str) -> RegionStore:
        """Returns the store of the detected regions."""

        def build(path: Path, rows: slice) -> None:
            without_gold = ImageSamples(samples.ids[rows], samples.photos)
            self._detect(without_gold, found_path=path, gold_path=path.with_name("unused.h5"))

        return _open_or_build(split, Shards(f"{stem}.h5", len(samples), PHOTOS_PER_BATCH, build, merge_stores))

    def _gold_box_store(self, split: Split, samples: ImageSamples, stem: str) -> RegionStore:
        """Returns the store of the gold boxes' features. The pass that builds it caches the detected regions too."""

        def cache_found(gold_path: Path) -> None:
            open_store = partial(_open_unless_mended, split)
            build_once(f"{stem}.h5", gold_path.with_name(_FOUND).rename, open_store, results_folder())

        def build(path: Path, rows: slice) -> None:
            part = replace(samples, ids=samples.ids[rows])
            self._detect(part, found_path=path.with_name(_FOUND), gold_path=path)
            if len(part) == len(samples):  # there is nothing to merge
                cache_found(path)

        def merge(path: Path, shards: list[Path]) -> None:
            merge_stores(path, shards)
            merge_stores(path.with_name(_FOUND), [shard.with_name(_FOUND) for shard in shards])
            cache_found(path)

        name = f"{stem}-{fingerprint([split.graph_file])}.h5"
        return _open_or_build(split, Shards(name, len(samples), PHOTOS_PER_BATCH, build, merge))

    def _detect(self, samples: ImageSamples, found_path: Path, gold_path: Path) -> None:
        """Writes two stores in one pass over the photos: of the detected regions, and of the gold boxes."""
        log.info("Running the detector on %d photos, once, into %s", len(samples), results_folder())
        running = inference_on(
            self.parser, samples, self.collate, PHOTOS_PER_BATCH, self.placement, self.workers, title="Regions"
        )
        with (
            running as batches,
            StoreWriter(found_path, self.extractor) as found,
            StoreWriter(gold_path, self.extractor) as gold,
        ):
            for batch in batches:
                found.unreadable.update(batch.unreadable)
                gold.unreadable.update(batch.unreadable)
                for regions, gold_boxes in self.read_photos(batch):
                    found.add(regions)
                    gold.add(gold_boxes)


def _images_of(split: Split) -> ImageSamples:
    """Returns a split's images. They have their gold graphs only in the scene parser's own task."""
    return ImageSamples(split.image_ids, gold_scenes=split.gold_scenes if isinstance(split, ImageSplit) else {})


def _open_or_build(split: Split, shards: Shards) -> RegionStore:
    """Returns a cached store. A photo that failed just now, and can be read a moment later, still counts as failed."""
    store = shards.entry(partial(_open_unless_mended, split))
    return store or RegionStore(results_folder() / shards.name)


def _open_unless_mended(split: Split, path: Path) -> RegionStore | None:
    """Opens a store, or returns None if a photo that it notes as unreadable can now be read."""
    store = RegionStore(path)
    is_out_of_date = any(_can_be_read(split.photos[image_id]) for image_id in store.unreadable)
    return None if is_out_of_date else store


def _can_be_read(photos: tuple[Path, ...]) -> bool:
    try:
        for path in photos:
            open_photo(path)
    except InputError:
        return False
    return True
