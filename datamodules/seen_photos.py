"""The photos that a model was trained on, kept as short digests, and which photos of a split are among them."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from datamodules.custom import Custom
from datamodules.generated import Generated
from datamodules.splits import Split
from vqa_core.io.cache import content_digests, digest

Keys = frozenset[int]
_STORED = np.dtype("<u8")


@dataclass(frozen=True)
class SeenPhotos:
    """The digests of the photos that a model was trained on.

    A photo is known by its bytes, whatever it is called and wherever it lies. Its name counts only where the photo was
    missing in training or is missing now, as it may be for a program parser.

    `own` has the bytes' digests for a user's photos, and `public` those for a data set's. `names` has the names of
    both, and `bare_names` those of the photos that were missing.
    """

    own: Keys = frozenset()
    public: Keys = frozenset()
    names: Keys = frozenset()
    bare_names: Keys = frozenset()

    @classmethod
    def of(cls, split: Split) -> Self:
        """Digests the photos of a split, or of its sample."""
        if isinstance(split.reader, Generated):  # its questions are about no photo
            return cls()
        names = _name_keys(split, split.image_ids)
        contents = _content_keys(split, split.image_ids)
        found = _joined(contents.values())
        return cls(
            own=found if has_own_photos(split) else frozenset(),
            public=frozenset() if has_own_photos(split) else found,
            names=_joined(keys for image_id, keys in names.items() if image_id in contents),
            bare_names=_joined(keys for image_id, keys in names.items() if image_id not in contents),
        )

    def among(self, split: Split) -> set[str]:
        """Returns the ids of the whole split's images that were seen. One of a question's two photos is enough.

        Where a public data set has one photo under two ids, its official splits stand, and only the id that was
        trained on counts.
        """
        if self == SeenPhotos():
            return set()
        names = _name_keys(split, split.all_image_ids)
        named = {image_id for image_id, keys in names.items() if keys & self.names}
        seen = {image_id for image_id, keys in names.items() if keys & self.bare_names}
        under_any_name = self.own | self.public if has_own_photos(split) else self.own
        contents = _content_keys(split, split.all_image_ids if under_any_name else named)
        for image_id, keys in contents.items():
            if keys & under_any_name or (image_id in named and keys & self.public):
                seen.add(image_id)
        return seen | (named - contents.keys())

    def __or__(self, other: Self) -> Self:
        return type(self)(*(getattr(self, field.name) | getattr(other, field.name) for field in fields(self)))

    def packed(self) -> dict[str, str]:
        """Returns the digests as a checkpoint holds them: 8 bytes each, in base64."""
        arrays = {field.name: np.array(sorted(getattr(self, field.name)), _STORED) for field in fields(self)}
        return {name: b64encode(array.tobytes()).decode() for name, array in arrays.items()}

    @classmethod
    def unpacked(cls, packed: dict[str, str]) -> Self:
        """Reads what `packed` returned."""
        arrays = {name: np.frombuffer(b64decode(text), _STORED) for name, text in packed.items()}
        return cls(**{name: frozenset(array.tolist()) for name, array in arrays.items()})


def has_own_photos(split: Split) -> bool:
    """Whether its images are called as a user chose, so that `1.jpg` may be any photo."""
    return isinstance(split.reader, Custom)


def _joined(sets: Iterable[set[int]]) -> Keys:
    return frozenset(key for keys in sets for key in keys)


def _name_keys(split: Split, image_ids: Collection[str]) -> dict[str, set[int]]:
    """Returns the digests of each image's name.

    A data set's id names one photo. A user's name does so only together with its folder, or with a question.
    """
    if not has_own_photos(split):
        data_set = type(split.reader).__name__
        return {image_id: {int(digest(data_set, image_id), 16)} for image_id in image_ids}
    folder = split.reader.root.resolve()
    keys = {image_id: {int(digest(str(folder), image_id), 16)} for image_id in image_ids}
    for question in split.all_questions:
        if question.image_id in keys:
            keys[question.image_id].add(int(digest(question.image_id, question.text), 16))
    return keys


def _content_keys(split: Split, image_ids: Collection[str]) -> dict[str, set[int]]:
    """Returns the digests of the bytes of each image's photos, for those images whose photos can be read."""
    photos = split.reader.photos(split.name, set(image_ids)) if image_ids else {}
    files = [(image_id, path) for image_id in sorted(photos) for path in photos[image_id] if path.exists()]
    keys = defaultdict(set)
    for (image_id, _), content in zip(files, content_digests([path for _, path in files]), strict=True):
        if content:
            keys[image_id].add(int(content, 16))
    return dict(keys)
