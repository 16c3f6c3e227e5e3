"""`eval.py`: answers a split's questions with one method, and scores the answers."""

from pathlib import Path

from omegaconf import DictConfig
from pytorch_lightning import seed_everything

from compvqa.answering import answer_all
from compvqa.config import build
from compvqa.run_setup import finish, make_executor, open_run
from compvqa.runs import find_checkpoint
from compvqa.scene_parsing import SceneParsing, require_extractor
from compvqa.scoring import score_run
from compvqa.upstream import Upstream
from lightning_modules.scene_parser import SceneParser
from vqa_core.errors import InputError
from vqa_core.question import Needs


def evaluate_method(config: DictConfig) -> Path:
    """Returns the run folder."""
    seed_everything(config.seed, workers=True, verbose=False)
    if config.stage == "scene_parser" and config.dataset in ("vqav2", "nlvr2"):
        raise InputError("method=scene_parser needs data=gqa, data=toy or data=custom.")
    data = build(config.data)
    executor = make_executor(config)
    checkpoint = find_checkpoint(config, "checkpoint", config.stage, data.root) if "checkpoint" in config else None
    if checkpoint:
        data.folder.noted("checkpoint", [checkpoint])
    method = build(config.method, data=data, executor=executor, checkpoint=checkpoint)
    if isinstance(method, SceneParser):
        data.collate, data.evaluation_samples = method.collate, SceneParsing(config, data, method).images(data.split)
    else:
        Upstream(config, data, executor).connect(method.needs, method.hparams.get("extractor", ""))
        data.serve(method.needs, method.collate)
        if Needs.REGIONS in method.needs:
            require_extractor(str(checkpoint), method.hparams["extractor"], data.evaluation_samples.store.extractor)
    with open_run(config, "eval", method, data) as (run, loggers):
        answer_all(config, run, method, data)
        score_run(config, run, method, data, loggers)
        finish(run)
    return run.folder
