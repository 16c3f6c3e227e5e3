"""Scene graphs made on demand from the labels in a region store (`scenes=regions`)."""

from datamodules.folder import DataFolder
from datamodules.formats.region_files import LABEL_LISTS, read_label_lists
from datamodules.storage.region_store import RegionStore
from vqa_core.errors import InputError
from vqa_core.language.english import LEXICON
from vqa_core.regions import scene_from_regions
from vqa_core.scene import Scene

KEPT_OBJECTS = 20_000


class RegionScenes:
    """Gives an image's scene by its id. Recent scenes are kept, up to about `KEPT_OBJECTS` objects in all."""

    def __init__(self, store: RegionStore, folder: DataFolder) -> None:
        if not store.has_labels:
            raise InputError(
                f"scenes=regions needs labelled regions, and the HDF5 features in {folder.root} have no labels. "
                "Use scenes=gold, a scene parser as scenes=RUN, or LXMERT's *obj36.tsv."
            )
        self.store = store
        self.label_lists = [[LEXICON.spelling(label) for label in labels] for labels in read_label_lists(folder)]
        self._recent: dict[str, Scene] = {}
        self._objects = 0

    def __getitem__(self, image_id: str) -> Scene:
        if image_id not in self._recent:
            if self._objects > KEPT_OBJECTS:
                self._recent = {}
                self._objects = 0
            self._recent[image_id] = self._build(image_id)
            self._objects += len(self._recent[image_id].objects)
        return self._recent[image_id]

    def _build(self, image_id: str) -> Scene:
        """Returns an image's scene, with the words that its regions' labels stand for."""
        labels = self.store.read("labels", image_id).T.tolist()  # [2, R]: the names, then the attributes
        scores = self.store.read("scores", image_id).T.tolist()
        columns = []
        for file_name, words, ids, confidences in zip(LABEL_LISTS, self.label_lists, labels, scores, strict=True):
            if not all(0 <= index < len(words) for index in ids):
                raise InputError(
                    f"Image {image_id} has a label outside the {len(words)} lines of {file_name}. "
                    "Use the label lists of the detector that made the features."
                )
            columns.append([(words[index], score) for index, score in zip(ids, confidences, strict=True)])
        return scene_from_regions(self.store.read("boxes", image_id), *columns)
