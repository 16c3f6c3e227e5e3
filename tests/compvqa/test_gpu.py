"""Each model through its commands on a GPU, under bf16."""

import pytest
import torch

from tests import tiny_models
from tests.commands import TINY_PARSER, TINY_SCENE_PARSER

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
ON_GPU = ["trainer.accelerator=gpu", "trainer.precision=bf16-mixed"]


@pytest.mark.parametrize(
    ("options", "metric", "least"),
    [
        (
            ["model=program_parser", *TINY_PARSER, "epochs=12", "batch_size=16", "model.lr=1e-2"],
            "function_accuracy",
            80,
        ),
        (["model=lxmert_exec", "epochs=4", "min_questions=0"], "accuracy", 30),
        ([*TINY_SCENE_PARSER, "epochs=10"], "predcls_learned_recall@20", 80),
    ],
)
def test_training_learns_and_its_checkpoint_runs_on_a_cpu(commands, options, metric, least):
    run = commands.train(*options, *ON_GPU)
    assert commands.read(run, "metrics.json")[metric] > least
    stage = options[0].partition("=")[2]
    on_cpu = commands.evaluate(
        f"method={stage}", f"checkpoint={run}", *["programs=gold", "scenes=regions"] * (stage == "lxmert_exec")
    )
    assert commands.read(on_cpu, "metrics.json")[metric] == pytest.approx(
        commands.read(run, "metrics.json")[metric], abs=5
    )


def test_pyramidcoder_runs(commands, tiny_llm_options):
    run = commands.evaluate("method=pyramidcoder_plus", "limit=4", *tiny_llm_options, *ON_GPU)
    assert [len(record["candidates"]) for record in commands.read(run, "records.jsonl")] == [10] * 4


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed", "32-true"])
def test_a_vision_model_is_fine_tuned_and_hybrid_is_trained_on_it(commands, tmp_path, precision):
    blip, owl = tiny_models.save_blip(tmp_path / "blip"), tiny_models.save_owl(tmp_path / "owl")
    on_gpu = ["trainer.accelerator=gpu", f"trainer.precision={precision}", "limit=200"]
    tuned = commands.train("model=vision", f"vision.name={blip}", "model.lr=2e-2", "epochs=8", *on_gpu)
    frozen = commands.evaluate("method=direct", f"vision.name={blip}", *on_gpu)
    assert commands.read(tuned, "metrics.json")["accuracy"] > commands.read(frozen, "metrics.json")["accuracy"]

    hybrid = commands.train("model=hybrid", f"vision.name={tuned}", f"detector.name={owl}", "epochs=1", *on_gpu)
    again = commands.evaluate("method=hybrid", f"checkpoint={hybrid}", *on_gpu)
    scores = [commands.read(run, "metrics.json")["accuracy"] for run in (hybrid, again)]
    assert scores[0] == pytest.approx(scores[1], abs=2)
