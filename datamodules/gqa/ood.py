"""GQA-OOD, by Kervadec et al.: questions of GQA's val and testdev, parted by how common their answers are.

Its six files are `ood_{val,testdev}_{all,head,tail}.json`, in GQA's layout, and each is the split of that name. Photos,
scene graphs and region features are those of val or testdev. A question's category is `head` or `tail`.

For an `all` file, the head file or the tail file says which. With neither, the authors' rule is applied to the
questions' `groups.local`: an answer is in the tail if its group has it under 1.2 times as often as its average answer.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from datamodules.folder import DataFolder
from datamodules.formats.gqa import read_keyed
from datamodules.gqa.questions import read_questions
from vqa_core.errors import InputError, require_choice, some_of
from vqa_core.metrics.gqa import HEAD, TAIL
from vqa_core.question import Question

PARENT_SPLITS = {f"ood_{parent}_{part}": parent for parent in ("val", "testdev") for part in ("all", HEAD, TAIL)}
TAIL_BOUND = Fraction(6, 5)
_SOURCE = "the data folder of the repository gqa-ood/GQA-OOD"
log = logging.getLogger(__name__)


class _LocalGroup(Struct, gc=False):
    local: str | None = None


class _Grouped(Struct, gc=False):
    answer: str | int | None = None
    groups: _LocalGroup | None = None


def ood_files(folder: DataFolder, split: str) -> list[Path]:
    """Returns the split's file. For `all`, the head and tail files follow, as far as the folder has them."""
    require_choice("data.split", split, PARENT_SPLITS)
    stem, _, own_part = split.rpartition("_")
    names = [f"{stem}_{part}.json" for part in (HEAD, TAIL) if own_part == "all"]
    present = [name for name in names if folder.find(name)]
    return [folder.file(name, _SOURCE) for name in (f"{split}.json", *present)]


def read_ood_questions(path: Path, *part_files: Path) -> Iterator[Question]:
    """Returns a file's questions with `head` or `tail` as their category. The files are as `ood_files` gives them."""
    questions = list(read_questions(path))
    ids = [question.id for question in questions]
    if _part_of(path) != "all":
        parts = dict.fromkeys(ids, _part_of(path))
    elif part_files:
        parts = _parts_by_files(path, ids, part_files)
    else:
        parts = _parts_by_rule(path)
    return (replace(question, category=parts.get(question.id)) for question in questions)


def _part_of(path: Path) -> str:
    """Returns `all`, `head` or `tail`, from a file's name."""
    return path.stem.lower().rpartition("_")[2]


def _parts_by_files(path: Path, ids: Sequence[str], part_files: Sequence[Path]) -> dict[str, str]:
    """Returns each question's part. With one file alone, the questions that it lacks are in the other part."""
    listed = {_part_of(file): {question.id for question in read_questions(file)} for file in part_files}
    head = listed[HEAD] if HEAD in listed else set(ids) - listed[TAIL]
    tail = listed[TAIL] if TAIL in listed else set(ids) - head
    unclear = [key for key in ids if (key in head) == (key in tail)]
    if unclear:
        raise InputError(
            f"{len(unclear)} questions of {path} ({some_of(unclear)}) are in both or in neither of "
            f"{part_files[0].name} and {part_files[-1].name}. Take all three files from {_SOURCE}."
        )
    return {key: HEAD if key in head else TAIL for key in ids}


def _parts_by_rule(path: Path) -> dict[str, str]:
    """Returns each question's part, or nothing if a question lacks its answer or its groups."""
    groups: dict[str | None, dict[str, str | int]] = defaultdict(dict)
    for key, question in read_keyed(path, _Grouped, "imageId"):
        if question.answer is None or question.groups is None:
            log.warning("%s has no head or tail file beside it, so those two are not scored apart.", path)
            return {}
        groups[question.groups.local][key] = question.answer

    log.info("%s has no head or tail file beside it, so its groups' answers are counted. It must be whole.", path)
    parts: dict[str, str] = {}
    for answers in groups.values():
        counts = Counter(answers.values())
        bound = TAIL_BOUND * len(answers) / len(counts)
        parts |= {key: TAIL if counts[answer] < bound else HEAD for key, answer in answers.items()}
    return parts
