from datamodules.datamodule import DataModule
from datamodules.gqa import GQA
from lightning_modules.program_parser.module import ProgramParser
from vqa_core.executor import AnswerPrior, Executor
from vqa_core.language.lexicon import Lexicon, built_in_entries


def test_they_are_collected_once_for_each_sample_lexicon_and_head(toy, tmp_path, monkeypatch):
    monkeypatch.setenv("COMPVQA_CACHE", str(tmp_path))
    learn, passes = AnswerPrior.learn, []
    monkeypatch.setattr(AnswerPrior, "learn", lambda questions: passes.append(len(questions)) or learn(questions))
    data = DataModule(GQA(toy), limit=50)
    first, second = (ProgramParser.for_data(data) for _ in range(2))
    assert passes == [50] and first.hparams == second.hparams
    assert second.prior.counts == learn(data.training.questions).counts
    ProgramParser.for_data(DataModule(GQA(toy), limit=50, seed=1))
    ProgramParser.for_data(data, arguments="whole")
    ProgramParser.for_data(data, Executor(Lexicon(built_in_entries(), {"categories": {"toy": ["zorb"]}})))
    assert passes == [50] * 4
