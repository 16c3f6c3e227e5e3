"""The reader of a user's own questions, and of benchmarks that ship as tables."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from datamodules.custom.folders import find_tables
from datamodules.custom.photos import PhotoFinder
from datamodules.custom.questions import question_fields, read_questions
from datamodules.custom.splits import VAL, drawn_places, split_name
from datamodules.reader import TRAIN, Photos, Reader
from datamodules.storage.prepared import NotedQuestions, Questions
from vqa_core.errors import InputError, printable
from vqa_core.io.cache import digest
from vqa_core.io.columns import NO_COLUMN
from vqa_core.io.embedded import is_embedded
from vqa_core.io.photos import find_photos
from vqa_core.io.tables import unpacked_photos
from vqa_core.metrics.custom import CustomMetrics
from vqa_core.question import BETWEEN_PHOTOS, Choices, Question

WHOLE = "custom"
"""The split with all of the questions."""
log = logging.getLogger(__name__)


class Custom(Reader):
    """Reads a user's questions from `root`, which is a table, or a folder with one table, its shards or its splits.

    Photos' paths start from `photos` if that is given, and else from the table's folder. `columns` names the column of
    each field whose name is not a usual one.
    """

    photo_source = "the photos' folder, which you can name with data.photos=DIR"
    unkeyed = ("root", "photos")

    def __init__(
        self, root: str | Path, photos: str | Path | None = None, columns: Mapping[str, object] | None = None
    ) -> None:
        self.source = Path(root).expanduser()
        if not self.source.exists():
            raise InputError(f"data.root={root} is neither a file nor a folder. Check the path.")
        self.photo_folder = None if photos is None else Path(str(photos)).expanduser()
        if self.photo_folder and not self.photo_folder.is_dir():
            raise InputError(f"data.photos={photos} is not a folder. Give the one that holds the photos.")
        super().__init__(self.source.parent if self.source.is_file() else self.source)
        self.fields = question_fields(columns)
        self.files = {self.source: None} if self.source.is_file() else find_tables(self.root, self.fields)
        self._file_splits = set(self.files.values()) - {None}
        if len(self._file_splits) > 1:  # the files' names overrule a column
            self.fields = question_fields({**(columns or {}), "split": NO_COLUMN})
        self._told: set[str] = set()

    def identity(self) -> str:
        """Adds the files' layout to the digest, since a lone file is read otherwise than a folder's split."""
        layout = [(path.relative_to(self.root).as_posix(), split) for path, split in self.files.items()]
        return digest(super().identity(), self.source.is_file(), layout)

    def question_files(self, split: str) -> list[Path]:
        """Returns the split's own files where each split has some, and else all the files."""
        if len(self._file_splits) < 2:
            return list(self.files)
        wanted = split_name(split)
        if wanted == VAL and VAL not in self._file_splits:
            wanted = TRAIN
        return [path for path, named in self.files.items() if named == wanted] or list(self.files)

    def read_questions(self, files: list[Path]) -> NotedQuestions:
        return read_questions({path: self.files[path] for path in files}, self.root, self.fields)

    def select(self, split: str, questions: Questions) -> list[int] | None:
        """Returns the places of the questions that the files put in a split. Without a val, it is drawn from train."""
        for note in questions.summary.notes:
            self._tell(note)
        marks = [question.split for question in questions]
        if split == WHOLE:
            self._tell_of_splits(marks)
            return None
        wanted = split_name(split)
        known = set(filter(None, self._file_splits if len(self._file_splits) > 1 else marks))
        if not known and wanted in (TRAIN, VAL):
            return drawn_places(wanted, questions, range(len(questions)), self.source)
        if TRAIN in known and VAL not in known and wanted in (TRAIN, VAL):
            self._tell("No questions are marked as val, so about a fifth of train's photos are held out as val.")
            training = [place for place, mark in enumerate(marks) if mark == TRAIN]
            return drawn_places(wanted, questions, training, self.source)
        if wanted not in known:
            advice = f" To ignore a column of splits, add data.columns.split={NO_COLUMN}." if known else ""
            offered = ", ".join(sorted(known) or (TRAIN, VAL))
            raise InputError(f"{self.source} has no split '{split}'. It has: {offered[:200]}.{advice}")
        if None in marks:
            self._tell(f"{marks.count(None):,} questions name no split, and are in none.")
        return [place for place, mark in enumerate(marks) if mark == wanted]

    def _tell_of_splits(self, marks: list[str | None]) -> None:
        """Tells a user who scores all the questions that they fall into splits."""
        counts = Counter(mark or "none" for mark in marks)
        if len(counts) > 1:
            sizes = ", ".join(f"{name} {count:,}" for name, count in counts.most_common(10))
            self._tell(f"The questions have splits ({sizes}). To score one alone, name it with data.split.")

    def _tell(self, note: str) -> None:
        """Logs a note, once."""
        if note not in self._told:
            self._told.add(note)
            log.info("%s", printable(note))

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> CustomMetrics:
        return CustomMetrics(questions)

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        """Finds each image's one or two photos. Those inside a table are first unpacked into the cache."""
        names = {name for key in image_ids for name in key.split(BETWEEN_PHOTOS)}
        find = PhotoFinder(self.root, self.photo_folder)
        paths = {name: find(name) for name in names if not is_embedded(name)}
        if len(paths) < len(names):
            for table in self.question_files(split):
                folder = unpacked_photos(table, self.fields)
                paths |= {name: folder / name for name in find_photos(folder).values()}
        found = {key: [paths.get(name) for name in key.split(BETWEEN_PHOTOS)] for key in image_ids}
        return {key: tuple(filter(None, photos)) for key, photos in found.items() if all(photos)}

    def scores_as_written(self, predictions: Path) -> bool:
        """Always true, since its metrics normalise both sides."""
        return True
