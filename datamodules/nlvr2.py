"""NLVR2, from its official files. A statement about two photos becomes a yes/no question."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from datamodules.reader import Photos, Reader
from vqa_core.io.files import decode_json_lines
from vqa_core.io.photos import find_photos
from vqa_core.io.text import read_text
from vqa_core.language.short_answers import TRUTH_WORDS
from vqa_core.metrics.nlvr2 import NLVR2Metrics
from vqa_core.question import Choices, Question

_IDENTIFIER = r"^\s*\w+-\d+-\d+-\d+\s*$"


class _Statement(Struct, gc=False):
    identifier: Annotated[str, Meta(pattern=_IDENTIFIER)]
    sentence: Annotated[str, Meta(pattern=r"\S")]
    label: bool | Annotated[str, Meta(pattern=r"(?i)^\s*(true|false)\s*$")] | None = None


def _read(path: Path) -> Iterator[Question]:
    """Yields a file's statements as questions. An id is `SPLIT-SET-PAIR-SENTENCE`, and a group a set's sentence."""
    for _, raw in decode_json_lines(path, read_text(path), _Statement):
        pair, _, sentence_number = raw.identifier.strip().rpartition("-")
        first, space, rest = " ".join(raw.sentence.split()).rstrip(".").partition(" ")
        yield Question(
            id=raw.identifier.strip(),
            image_id=pair,
            text=f"Is it true that {first.lower()}{space}{rest}?",
            answer=TRUTH_WORDS.get(str(raw.label).strip().lower()),
            group=f"{pair.rpartition('-')[0]}-{sentence_number}",
        )


class NLVR2(Reader):
    """Reads NLVR2's `SPLIT.json` files, which are JSON Lines, from `root`."""

    photo_source = "NLVR2's authors, on request"
    scores_groups = True

    def question_files(self, split: str) -> list[Path]:
        return [self.folder.file(f"{split}.json", "the nlvr2/data folder of lil-lab/nlvr")]

    def read_questions(self, files: list[Path]) -> Iterator[Question]:
        return _read(*files)

    def photos(self, split: str, image_ids: Collection[str]) -> Photos:
        """Finds both photos of each pair, in `images`, in a folder named as the split, or in the folders in that."""
        folders = [*self.folder.find("images"), *self.folder.find(split)]
        folders += [inner for top in self.folder.find(split) for inner in top.glob("*/")]
        files = {stem: folder / name for folder in folders for stem, name in find_photos(folder).items()}
        stems = {key: [f"{key}-img{side}" for side in (0, 1)] for key in image_ids}
        return {key: tuple(files[stem] for stem in both) for key, both in stems.items() if files.keys() >= set(both)}

    def metrics(self, questions: Mapping[str, Question], choices: Mapping[str, Choices]) -> NLVR2Metrics:
        return NLVR2Metrics(questions)

    def tidy_prediction(self, answer: str) -> str:
        answer = super().tidy_prediction(answer)
        return TRUTH_WORDS.get(answer, answer)

    def write_predictions(self, folder: Path, answers: Mapping[str, str]) -> None:
        lines = (f"{key},{answer == 'yes'}\n" for key, answer in answers.items())
        (folder / "predictions.csv").write_text("".join(lines))
