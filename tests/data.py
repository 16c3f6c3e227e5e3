"""Short ways to a data folder's splits and samples."""

from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.sources import Sources, gold_scenes, region_scenes
from datamodules.splits import Split
from datamodules.tasks.answering import Answering


def split_of(root, name="val", **options):
    return Split(GQA(root, **options), name)


def task_of(root, needs, scenes="regions", practice=None, reader=GQA, **options):
    sources = Sources(scenes=gold_scenes if scenes == "gold" else region_scenes)
    return Answering(DataModule(reader(root), sources, **options), needs, practice)
