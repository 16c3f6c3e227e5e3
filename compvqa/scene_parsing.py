"""A trained scene parser's regions and graphs for a split. Each is computed once, and kept in the cache."""

import logging
from collections.abc import Mapping
from pathlib import Path

from omegaconf import DictConfig

from compvqa.trainers import running
from datamodules import region_store, table
from datamodules.gqa import GQADataModule
from datamodules.gqa_images import GQAImages
from datamodules.region_files import has_labelled_regions
from datamodules.region_store import RegionStore, StoreWriter
from datamodules.samples import ImageSamples
from datamodules.table import Table, write_table
from lightning_modules.scene_parser import SceneParser
from vqa_core.cache import build_once, digest, fingerprint
from vqa_core.errors import InputError
from vqa_core.scene import Scene

PHOTOS_PER_BATCH, GRAPHS_PER_BATCH = 8, 32
log = logging.getLogger(__name__)


class SceneParsing:
    def __init__(self, config: DictConfig, data: GQADataModule, parser: SceneParser) -> None:
        self.config, self.data, self.parser = config, data, parser
        self.extractor = parser.extractor()

    def regions(self, split: str) -> RegionStore:
        found = self.images(split).found
        assert found is not None
        return found

    def images(self, split: str) -> ImageSamples:
        """The graph heads' inputs. Only the scene parser's own data has the true graphs among them."""
        data = self.data
        samples = ImageSamples(data.image_ids(split), truths=data.truths(split) if isinstance(data, GQAImages) else {})
        if self.parser.detector is None:
            samples.found, samples.photos = data.file_regions(split), data.photos(split)
            require_extractor("The scene parser", self.extractor, samples.found.extractor)
            samples.labelled = data.region_scenes(split) if has_labelled_regions(data.folder) else None
            return samples

        samples.photos = data.required_photos(split)
        photos = [path for key in samples.ids for path in samples.photos[key]]
        name = f"regions-v{region_store.FORMAT}-{digest(self.extractor, samples.ids, fingerprint(photos))}"

        def build_both(path: Path) -> None:
            """The detected regions are then there for later runs that have no use for the true boxes."""
            self._detect(samples, found := path.with_name("found.h5"), path)
            build_once(f"{name}.h5", found.rename)

        def build_found(path: Path) -> None:
            self._detect(ImageSamples(samples.ids, samples.photos), path, path.with_name("unused.h5"))

        if samples.truths:
            samples.annotated = RegionStore(
                build_once(f"{name}-{fingerprint([data.graph_file(split)])}.h5", build_both)
            )
        samples.found = RegionStore(build_once(f"{name}.h5", build_found))
        for cause in samples.found.unreadable.values():
            log.warning("%s Its questions count as failed, and are not trained on.", cause)
        data.unreadable |= samples.found.unreadable
        return samples

    def _detect(self, samples: ImageSamples, found_path: Path, annotated_path: Path) -> None:
        """One pass makes two stores: of the detected regions, and of the true boxes."""
        log.info("Running the detector on %d photos, once, into %s", len(samples), found_path.parents[1])
        loader = self.data.loader(samples, self.parser.photo_collator(), PHOTOS_PER_BATCH)
        with (
            running(self.config, self.parser, loader, "Regions") as batches,
            StoreWriter(found_path, self.extractor) as found,
            StoreWriter(annotated_path, self.extractor) as annotated,
        ):
            for batch in batches:
                found.unreadable |= batch.unreadable
                for regions, true_boxes in self.parser.read_photos(batch):
                    found.add(regions)
                    annotated.add(true_boxes)

    def scenes(self, split: str, checkpoint: Path) -> Mapping[str, Scene]:
        samples = self.images(split)
        assert samples.found is not None

        def build(folder: Path) -> None:
            with running(
                self.config, self.parser, self.data.loader(samples, self.parser.collate, GRAPHS_PER_BATCH), "Graphs"
            ) as batches:
                scenes = (scene for batch in batches for scene in self.parser.parse(batch))
                write_table(folder, zip(samples.ids, scenes, strict=True))

        labels = samples.labelled.label_lists if samples.labelled else None
        key = digest(fingerprint([checkpoint, samples.found.path]), samples.ids, labels)
        return Table(build_once(f"parsed-scenes-v{table.FORMAT}-{key}", build), Scene)


def require_extractor(reader: str, trained_on: str, given: str) -> None:
    """Features of another extractor would load without complaint, and halve the accuracy."""
    if trained_on != given:
        raise InputError(
            f"{reader} was trained on other region features ({trained_on}) than it would get ({given}). "
            "Evaluate on features of the same kind (see regions= in docs/running.md), or train on these."
        )
