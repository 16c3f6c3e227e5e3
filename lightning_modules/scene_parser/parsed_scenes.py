"""A trained scene parser's regions and graphs for a split. Each is computed once, and kept in the cache."""

from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from datamodules.samples import ImageSamples
from datamodules.splits import Split
from datamodules.storage.region_store import RegionStore
from datamodules.storage.table import FORMAT, Table, merge_tables, write_table
from lightning_modules.inference import Placement, inference_on
from lightning_modules.scene_parser.module import GRAPHS_PER_BATCH, SceneParser
from lightning_modules.shards import Shards
from vqa_core.io.cache import digest, fingerprint
from vqa_core.question import ImageSample
from vqa_core.scene import Regions, Scene


class SceneTable(Table[Scene]):
    """Scenes by image id. `unreadable` says why some images' photos could not be read."""

    def __init__(self, folder: Path, unreadable: dict[str, str]) -> None:
        super().__init__(folder, Scene)
        self.unreadable = unreadable


@dataclass
class ParsedScenes:
    """Runs a scene parser for other modules. `scenes` and `regions` are sources for a datamodule."""

    parser: SceneParser
    placement: Placement = field(default_factory=Placement)
    workers: int = 0
    _images: dict[Split, ImageSamples] = field(default_factory=dict, init=False, repr=False)

    def regions(self, split: Split) -> RegionStore:
        """Returns the regions that the parser's graphs are made of."""
        found = self._images_of(split).found
        assert found is not None
        return found

    def scenes(self, split: Split) -> SceneTable:
        """Returns each image's graph."""
        samples = self._images_of(split)
        regions_key = fingerprint([self.regions(split).path])
        labels = samples.labelled.label_lists if samples.labelled else None
        key = digest(self.parser.identity(), self.placement.precision, regions_key, samples.ids, labels)
        name = f"parsed-scenes-v{FORMAT}-{key}"
        shards = Shards(name, len(samples), GRAPHS_PER_BATCH, partial(self._write, samples), merge_tables)
        return shards.entry(partial(SceneTable, unreadable=samples.unreadable))

    def parse_photos(self, paths: tuple[Path, ...]) -> tuple[Scene, Regions]:
        """Returns the graph and the regions of one image that belongs to no data set. They are not cached."""
        parser = self.parser
        with inference_on(parser, [ImageSample("", paths)], parser.photo_collator(), 1, self.placement) as batches:
            found, _ = next(parser.read_photos(next(batches)))
        regions = Regions(found.boxes, found.features)
        with inference_on(parser, [ImageSample("", found=regions)], parser.collate, 1, self.placement) as graph_batches:
            (scene,) = parser.parse(next(graph_batches))
        return scene, regions

    def _images_of(self, split: Split) -> ImageSamples:
        if split not in self._images:
            self._images[split] = self.parser.with_regions(split, self.placement, self.workers)
        return self._images[split]

    def _write(self, samples: ImageSamples, folder: Path, rows: slice) -> None:
        """Writes a table of the graphs of some `rows` of the samples."""
        parser = self.parser
        part = replace(samples, ids=samples.ids[rows])
        running = inference_on(parser, part, parser.collate, GRAPHS_PER_BATCH, self.placement, self.workers, "Graphs")
        with running as batches:
            scenes = (scene for batch in batches for scene in parser.parse(batch))
            write_table(folder, zip(part.ids, scenes, strict=True))
