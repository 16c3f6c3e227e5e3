"""The regions that the training questions' programs select. They are computed once, and kept in the cache."""

from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import Subset

from datamodules.formats.region_scenes import RegionScenes
from datamodules.loaders import make_loader
from datamodules.samples import Samples, Selections, SelectionsOf
from datamodules.storage.region_store import RegionStore
from datamodules.storage.table import FORMAT, Table, merge_tables, write_table
from lightning_modules.inference import with_progress_once
from lightning_modules.shards import Shards
from vqa_core.executor import Execution, Executor
from vqa_core.io.cache import digest, fingerprint
from vqa_core.io.identity import code_digest
from vqa_core.question import Question, Sample
from vqa_core.regions import match_regions
from vqa_core.scene import Scene

BATCH_SIZE = 512


def selected_regions(execution: Execution, scene: Scene, boxes: NDArray[np.float32]) -> Selections:
    """Returns the regions among `boxes` [R, 4] that lie on the objects that each step of an execution selected."""
    return [match_regions([scene.objects[index] for index in found], boxes) for found in execution.selections]


@dataclass
class CachedSelections:
    """A source of selections for a training's samples, so that no program is run again in later epochs or trainings.

    An evaluation has no use for it: that runs each program once, and needs its whole trace.
    """

    executor: Executor
    workers: int = 0

    def __call__(self, samples: Samples) -> SelectionsOf | None:
        """Returns each question's selections, or None where a cache could not tell that they are out of date.

        That is so with a user's own executor, operations or kind of scenes. The programs then run in every epoch.
        """
        scenes_key = _scenes_key(samples)
        if scenes_key is None or type(self.executor) is not Executor or self.executor.operations:
            return None
        assert samples.store is not None
        code = code_digest(CachedSelections)
        regions_key = fingerprint([samples.store.path])
        key = digest(code, self.executor.lexicon.entries, _programs_key(samples), scenes_key, regions_key)
        name = f"selections-v{FORMAT}-{key}"
        shards = Shards(name, len(samples), BATCH_SIZE, partial(self._write, samples), merge_tables)
        table = shards.entry(partial(Table, schema=Selections))
        return partial(_look_up, table)

    def _write(self, samples: Samples, folder: Path, rows: slice) -> None:
        """Writes a table of the selections of some `rows` of the samples, which are taken in their images' order."""
        assert samples.store is not None
        order = np.argsort([question.image_id for question in samples.questions], kind="stable")[rows]
        programs_and_scenes = Subset(replace(samples, store=None), order.tolist())
        select = partial(self._select, samples.store)
        loader = make_loader(programs_and_scenes, select, BATCH_SIZE, self.workers if len(order) > BATCH_SIZE else 0)
        # A loader draws a random number, and a training must not depend on whether this one ran.
        with torch.random.fork_rng([]):
            write_table(folder, chain.from_iterable(with_progress_once(loader, "Selections", len(loader))))

    def _select(self, store: RegionStore, samples: list[Sample]) -> list[tuple[str, Selections]]:
        """Runs the samples' programs, and returns their rows of the table."""
        boxes = {image_id: store.read("boxes", image_id) for image_id in {sample.image_id for sample in samples}}
        rows = []
        for sample in samples:
            assert sample.scene is not None
            execution = self.executor.run(sample.program, sample.scene)
            rows.append((_row_id(sample), selected_regions(execution, sample.scene, boxes[sample.image_id])))
        return rows


def _row_id(question: Question | Sample) -> str:
    """Returns a question's id with its image's, since a practice question has the id of the one that it repeats."""
    return f"{question.id}\n{question.image_id}"


def _look_up(table: Table[Selections], question: Question) -> Selections:
    return table[_row_id(question)]


def _programs_key(samples: Samples) -> str:
    """Returns a digest of every question's id, image and program."""
    assert samples.program_of is not None
    hashed = sha256()
    for question in samples.questions:
        hashed.update(msgspec.msgpack.encode((_row_id(question), samples.program_of(question))))
    return hashed.hexdigest()


def _scenes_key(samples: Samples) -> str | None:
    """Returns a digest of what the samples' scenes are read from, or None if that is not known."""
    scenes = samples.scenes
    if isinstance(scenes, Table):
        return fingerprint(sorted(scenes.folder.iterdir()))
    if type(scenes) is RegionScenes:
        return digest(fingerprint([scenes.store.path]), scenes.label_lists)
    return None
