"""Each model through its commands on a GPU, under bf16."""

import pytest
import torch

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
