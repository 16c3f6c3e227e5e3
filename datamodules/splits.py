"""A split of a data set, as questions or as images. A file is opened, and prepared, when something first needs it."""

import random
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from datamodules.formats.gqa import read_choices, read_scenes
from datamodules.formats.region_files import find_region_files
from datamodules.formats.region_scenes import RegionScenes
from datamodules.reader import TRAIN, Photos, Reader
from datamodules.storage.prepared import Questions, prepared_questions
from datamodules.storage.region_store import RegionStore
from datamodules.storage.table import Table, prepared_table, write_table
from vqa_core.errors import InputError, some_of
from vqa_core.io.identity import code_digest
from vqa_core.io.photos import photo_size
from vqa_core.limits import check_id
from vqa_core.question import Choices
from vqa_core.scene import Scene

SHAPE_TOLERANCE = 0.03
"""By this share, a photo's aspect ratio may differ from its scene graph's."""


def _records[T](kind: str, source: Path, read: Callable[[Path], Iterable[tuple[str, T]]], schema: type[T]) -> Table[T]:
    """Returns the records that `read` finds in a file, by their ids, from a prepared table."""

    def write(folder: Path) -> None:
        write_table(folder, ((check_id(key, source), record) for key, record in read(source)))

    return prepared_table(kind, code_digest(read), [source], write, schema)


@dataclass(frozen=True)
class Split:
    """The questions of one split, with their photos, scene graphs and regions.

    With `limit`, it is a sample of that many questions, drawn by `seed`. Those of the splits in `also` are added, and
    those about the images in `left_out` are no part of it.
    """

    reader: Reader
    name: str
    limit: int | None = None
    seed: int = 0
    also: tuple[str, ...] = ()
    left_out: frozenset[str] = frozenset()

    @cached_property
    def all_questions(self) -> Questions:
        """The whole split's questions, whatever the `limit`."""
        files = [path for name in (self.name, *self.also) for path in self.reader.question_files(name)]
        self.reader.folder.noted(files[0].name, files)
        data_set = type(self.reader).__name__.lower()
        read = prepared_questions(data_set, self.reader.identity(), files, self.reader.read_questions)
        places = self.reader.select(self.name, read)
        selected = read if places is None else read.at(places)
        if not self.left_out:
            return selected
        return selected.at([place for place, each in enumerate(selected) if each.image_id not in self.left_out])

    @cached_property
    def all_image_ids(self) -> list[str]:
        return sorted(self.all_questions.summary.image_ids)

    @cached_property
    def questions(self) -> Questions:
        """The sample's questions, in the file's order."""
        every = self.all_questions
        if not self.limit or self.limit >= len(every):
            return every
        if self.reader.scores_groups:
            return every.sample_groups(self.limit, self.seed)
        return every.sample(self.limit, self.seed)

    @cached_property
    def image_ids(self) -> list[str]:
        return sorted(self.questions.summary.image_ids)

    def require_images(self, available: Container[str], what: str, source: str = "") -> None:
        """Raises an InputError unless every image is `available`. `what` names what the others lack."""
        missing = {key for key in self.image_ids if key not in available}
        if missing:
            raise InputError(f"{self._lacking(missing, what)} {self.reader.folder.advice(source)}")

    def _lacking(self, missing: set[str], what: str) -> str:
        """Returns a sentence that says which questions' images lack something."""
        ids = [question.id for question in self.questions if question.image_id in missing]
        return (
            f"{len(ids)} questions have no {what}: the first is question {ids[0]}, and the images are "
            f"{some_of(missing)}. Add them, or remove those questions."
        )

    def find_photos(self) -> Photos:
        """Returns as many of the images' photos as the folder has."""
        return self.reader.photos(self.name, set(self.image_ids))

    @cached_property
    def photos(self) -> Photos:
        """Every image's photos, downloaded if that is allowed. A missing one is an InputError."""
        reader = self.reader
        photos = self.find_photos()
        if len(photos) < len(self.image_ids) and reader.folder.obtain(reader.photo_source):
            photos = self.find_photos()
        self.require_images(photos, f"photo in {reader.root}", reader.photo_source)
        reader.folder.noted(f"the {self.name} photos", [path for key in self.image_ids for path in photos[key]])
        return photos

    @property
    def _graph_file_name(self) -> str:
        return f"{self.reader.parent_split(self.name)}_sceneGraphs.json"

    @property
    def has_graphs(self) -> bool:
        return bool(self.reader.folder.find(self._graph_file_name))

    @cached_property
    def graph_file(self) -> Path:
        return self.reader.folder.file(self._graph_file_name, self.reader.graph_source(self.name))

    @cached_property
    def graphs(self) -> Mapping[str, Scene]:
        """All gold scene graphs in the split's file, by image id."""
        return _records("graphs", self.graph_file, read_scenes, Scene)

    @cached_property
    def choices(self) -> Mapping[str, Choices]:
        """The valid and the plausible answers, if the split has them."""
        path = self.reader.choices_file(self.name)
        return _records("choices", path, read_choices, Choices) if path else {}

    @cached_property
    def file_regions(self) -> RegionStore:
        """The split's own region files as one store, or where those lack an image, all of the folder's."""
        folder = self.reader.folder
        source = self.reader.region_source(self.name)
        self.reader.fetch_regions(self.name)
        files = find_region_files(folder)
        if not files:
            raise InputError(
                f"{folder.root} has no region features: no *obj36.tsv and no gqa_objects_info.json. "
                f"{folder.advice(source)} Or use a scene parser's own, with regions=RUN."
            )
        folder.noted("regions", files)
        store = RegionStore.converted_from(self.reader.own_region_files(self.name, files))
        if not all(key in store for key in self.image_ids):
            store = RegionStore.converted_from(files)
        self.require_images(store, f"region features in {folder.root}", source)
        return store

    @cached_property
    def region_scenes(self) -> RegionScenes:
        """Scenes made from the labels in the region files."""
        return RegionScenes(self.file_regions, self.reader.folder)

    @cached_property
    def as_images(self) -> "ImageSplit":
        return ImageSplit(self.reader, self.name, self.limit, self.seed, left_out=self.left_out)


class ImageSplit(Split):
    """A split as images, which `limit` counts.

    They are those of its scene graphs, or where it has none, as testdev, those of its questions.
    """

    @cached_property
    def gold_scenes(self) -> Mapping[str, Scene]:
        """The scene graphs, which train must have. Another split may have none."""
        return self.graphs if self.has_graphs or self.name == TRAIN else {}

    @cached_property
    def all_image_ids(self) -> list[str]:
        is_whole = self.reader.parent_split(self.name) == self.name
        if is_whole and self.gold_scenes:
            return [key for key in self.gold_scenes if key not in self.left_out]
        return sorted(self.all_questions.summary.image_ids)

    @cached_property
    def image_ids(self) -> list[str]:
        every = sorted(self.all_image_ids)
        count = min(self.limit or len(every), len(every))
        return sorted(random.Random(self.seed).sample(every, count))

    def _lacking(self, missing: set[str], what: str) -> str:
        return f"{len(missing)} images of the {self.name} split have no {what} ({some_of(missing)})."

    @cached_property
    def misshapen(self) -> dict[str, str]:
        """By image id, how a photo's shape differs from its graph's. Scaling is fine; cropping and turning are not.

        Visual Genome records a few sizes wrongly. When most differ, these are not the photos that were annotated.
        """
        photos = self.photos
        if not self.gold_scenes:
            return {}
        causes = {}
        for key, (path, *_) in photos.items():
            try:
                width, height = photo_size(path)
            except InputError:  # it is named, and counted, when it is read
                continue
            gold_width, gold_height = self.gold_scenes[key].size or (1, 1)
            stretch = width * gold_height / (height * gold_width)
            if abs(stretch - 1) > SHAPE_TOLERANCE + 1 / min(width, height):
                causes[key] = (
                    f"{path} is {width} x {height} pixels, but its scene graph is for {gold_width:g} x "
                    f"{gold_height:g}, which is another shape."
                )
        if len(causes) > len(photos) / 2:
            raise InputError(
                f"{min(causes.values())} That is so for {len(causes)} of {len(photos)} photos. "
                "Use the photos that were annotated."
            )
        return causes

    @property
    def well_shaped_ids(self) -> list[str]:
        return [key for key in self.image_ids if key not in self.misshapen]
