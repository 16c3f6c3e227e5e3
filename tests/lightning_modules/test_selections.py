"""The cached selections are those that the executor would make."""

from dataclasses import replace

import pytest
import torch

from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from datamodules.sources import Sources, gold_scenes, region_scenes
from datamodules.tasks.answering import Answering
from datamodules.tasks.practice import Practice
from lightning_modules.lxmert_exec.selections import CachedSelections, selected_regions
from vqa_core.executor import Executor
from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.program import parse_program
from vqa_core.question import Needs


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path))


def training_samples(toy, executor, scenes=region_scenes):
    """Twenty questions, and as many practice questions with the same ids."""
    data = DataModule(GQA(toy), Sources(scenes=scenes), limit=20)
    needs = Needs.PROGRAM | Needs.SCENE | Needs.REGIONS
    return Answering(data, needs, Practice(executor, 40), CachedSelections(executor)).training_samples


def all_selections(samples, source):
    selections_of = source(samples)
    return [selections_of(question) for question in samples.questions]


@pytest.mark.parametrize("scenes", [region_scenes, gold_scenes])
def test_they_are_the_executors_and_are_computed_once(toy, scenes, monkeypatch):
    executor = Executor()
    state = torch.get_rng_state()
    samples = training_samples(toy, executor, scenes)
    assert torch.get_rng_state().equal(state)
    rows = [samples[index] for index in range(len(samples))]
    assert len({row.id for row in rows}) < len(rows)
    expected = [selected_regions(executor.run(row.program, row.scene), row.scene, row.regions.boxes) for row in rows]
    assert [row.selections for row in rows] == expected

    monkeypatch.delattr(Executor, "run")
    assert all_selections(samples, CachedSelections(executor)) == expected


def test_other_programs_scenes_and_lexicons_get_their_own(toy, tmp_path):
    source = CachedSelections(Executor())
    samples = training_samples(toy, source.executor)
    about_zorbs = replace(samples, program_of=lambda _: parse_program("select: zorb -> exist: ?"))
    assert all(selections == [[]] for selections in all_selections(about_zorbs, source))

    taught = Executor(Lexicon(built_in_entries(), {"categories": {"zorb": ["cone"]}}))
    assert any(selections != [[]] for selections in all_selections(about_zorbs, CachedSelections(taught)))

    source(replace(samples, scenes=gold_scenes(DataModule(GQA(toy)).training)))
    assert len(list(tmp_path.glob("selections-v*/"))) == 4


def test_a_users_own_operations_and_scenes_are_not_cached(toy):
    samples = training_samples(toy, Executor())
    assert CachedSelections(Executor(operations={"own": print}))(samples) is None
    assert CachedSelections(Executor())(replace(samples, scenes={})) is None
