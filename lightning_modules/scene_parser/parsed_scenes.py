"""A trained scene parser's regions and graphs for a split. Each is computed once, and kept in the cache."""

import logging
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datamodules.formats.region_files import has_labelled_regions
from datamodules.loaders import make_loader
from datamodules.samples import ImageSamples
from datamodules.splits import ImageSplit, Split
from datamodules.storage import region_store, table
from datamodules.storage.region_store import RegionStore, StoreWriter, merge_stores, require_extractor
from datamodules.storage.table import Table, merge_tables, write_table
from lightning_modules.inference import Placement, inference
from lightning_modules.shards import Shards
from vqa_core.errors import InputError
from vqa_core.io.cache import build_once, digest, fingerprint, results_folder
from vqa_core.io.identity import code_digest
from vqa_core.io.photos import open_photo
from vqa_core.question import ImageSample
from vqa_core.scene import Regions, Scene

if TYPE_CHECKING:
    from lightning_modules.scene_parser.module import SceneParser

PHOTOS_PER_BATCH, GRAPHS_PER_BATCH = 8, 32
_FOUND = "found.h5"
log = logging.getLogger(__name__)


class SceneTable(Table[Scene]):
    """With the reasons why some images' photos could not be read."""

    unreadable: dict[str, str]


@dataclass
class ParsedScenes:
    """`scenes` and `regions` are sources for a datamodule."""

    parser: "SceneParser"
    placement: Placement = field(default_factory=Placement)
    workers: int = 0

    def __post_init__(self) -> None:
        self._found: dict[Split, ImageSamples] = {}

    def regions(self, split: Split) -> RegionStore:
        found = self._images_once(split).found
        assert found is not None
        return found

    def scenes(self, split: Split) -> SceneTable:
        samples = self._images_once(split)
        assert samples.found is not None

        def build(folder: Path, rows: slice) -> None:
            some = replace(samples, ids=samples.ids[rows])
            with self.batches(some, self.parser.collate, GRAPHS_PER_BATCH, "Graphs") as batches:
                scenes = (scene for batch in batches for scene in self.parser.parse(batch))
                write_table(folder, zip(some.ids, scenes, strict=True))

        labels = samples.labelled.label_lists if samples.labelled else None
        key = digest(
            self.parser.identity(), self.placement.precision, fingerprint([samples.found.path]), samples.ids, labels
        )
        shards = Shards(f"parsed-scenes-v{table.FORMAT}-{key}", len(samples), GRAPHS_PER_BATCH, build, merge_tables)
        scenes = shards.entry(partial(SceneTable, schema=Scene))
        scenes.unreadable = samples.unreadable
        return scenes

    def parse_photos(self, paths: tuple[Path, ...]) -> tuple[Scene, Regions]:
        """One image that belongs to no data set."""
        with self.batches([ImageSample("", paths)], self.parser.photo_collator(), 1) as batches:
            ((found, _),) = self.parser.read_photos(next(batches))
        regions = Regions(found.boxes, found.features)
        with self.batches([ImageSample("", found=regions)], self.parser.collate, 1) as batches:
            return self.parser.parse(next(batches))[0], regions

    def batches(self, samples: Any, collate: Any, size: int, title: str = "") -> Any:
        loader = make_loader(samples, collate, size, self.workers if len(samples) > size else 0)
        return inference(self.parser, loader, self.placement, title)

    def _images_once(self, split: Split) -> ImageSamples:
        if split not in self._found:
            self._found[split] = self.images(split)
        return self._found[split]

    def images(self, split: Split) -> ImageSamples:
        """The graph heads' inputs. Only the scene parser's own task has the gold graphs among them."""
        extractor = self.parser.own_extractor()
        samples = ImageSamples(split.image_ids, gold_scenes=split.gold_scenes if isinstance(split, ImageSplit) else {})
        if self.parser.detector is None:
            samples.found, samples.photos = split.file_regions, split.find_photos()
            require_extractor("The scene parser", extractor, samples.found.extractor)
            samples.labelled = split.region_scenes if has_labelled_regions(split.reader.folder) else None
            return samples

        samples.photos = split.photos
        code = code_digest(type(self.parser)), self.placement.precision
        photos = [path for key in samples.ids for path in samples.photos[key]]
        name = f"regions-v{region_store.FORMAT}-{digest(extractor, code, samples.ids, fingerprint(photos))}"

        def unless_mended(path: Path) -> RegionStore | None:
            """A failure is not kept once its photo can be read."""
            store = RegionStore(path)
            return None if any(_can_be_read(split.photos[key]) for key in store.unreadable) else store

        def build_both(path: Path, rows: slice) -> None:
            self._detect(replace(samples, ids=samples.ids[rows]), extractor, path.with_name(_FOUND), path)

        def build_found(path: Path, rows: slice) -> None:
            self._detect(ImageSamples(samples.ids[rows], samples.photos), extractor, path, path.with_name("unused.h5"))

        def keep_found(path: Path) -> None:
            """The detected regions are then there for later runs that have no use for the gold boxes."""
            build_once(f"{name}.h5", path.with_name(_FOUND).rename, unless_mended, results_folder())

        def stored(name: str, build: Any, merge: Any, **options: Any) -> RegionStore:
            """A photo that failed just now, and can be read a moment later, still counts as failed."""
            shards = Shards(name, len(samples), PHOTOS_PER_BATCH, build, merge)
            return shards.entry(unless_mended, **options) or RegionStore(results_folder() / name)

        if samples.gold_scenes:
            both = f"{name}-{fingerprint([split.graph_file])}.h5"
            samples.at_gold_boxes = stored(both, build_both, _merge_both, finish=keep_found)
        samples.found = stored(f"{name}.h5", build_found, merge_stores)
        for cause in samples.unreadable.values():
            log.warning("%s Its questions count as failed, and are not trained on.", cause)
        return samples

    def _detect(self, samples: ImageSamples, extractor: str, found_path: Path, gold_path: Path) -> None:
        """One pass makes two stores: of the detected regions, and of the gold boxes."""
        log.info("Running the detector on %d photos, once, into %s", len(samples), results_folder())
        with (
            self.batches(samples, self.parser.photo_collator(), PHOTOS_PER_BATCH, "Regions") as batches,
            StoreWriter(found_path, extractor) as found,
            StoreWriter(gold_path, extractor) as gold,
        ):
            for batch in batches:
                found.unreadable |= batch.unreadable
                gold.unreadable |= batch.unreadable
                for regions, gold_boxes in self.parser.read_photos(batch):
                    found.add(regions)
                    gold.add(gold_boxes)


def _merge_both(path: Path, shards: list[Path]) -> None:
    merge_stores(path, shards)
    merge_stores(path.with_name(_FOUND), [shard.with_name(_FOUND) for shard in shards])


def _can_be_read(photos: tuple[Path, ...]) -> bool:
    with suppress(InputError):
        return all(map(open_photo, photos))
    return False
