"""PyramidCoder and its kin through the commands: on tiny local models, a real server, and a mock that misbehaves."""

import json
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from PIL import Image

from compvqa.commands.table import table as run_table
from models.runtime.server import named_option
from tests import tiny_models
from tests.conftest import KEY
from vqa_core.errors import InputError


def test_each_method_has_its_candidates_and_ablations_reuse_the_replies(commands, tiny_llm_options):
    counts = {"pyramidcoder": 9, "pyramidcoder_no_rephraser": 3, "pyramidcoder_one_program": 3}
    counts |= {"pyramidcoder_majority": 9, "codevqa": 1, "pyramidcoder_plus": 10, "cot": 1, "tot": 1}
    for method, count in counts.items():
        run = commands.evaluate(f"method={method}", "limit=2", *tiny_llm_options)
        assert [len(record.get("candidates", ())) for record in commands.read(run, "records.jsonl")] == [count] * 2
        scores = commands.read(run, "metrics.json")
        assert (scores["prompt_tokens"] > 0) == (method in ("pyramidcoder", "pyramidcoder_plus", "cot", "tot"))
        if method == "pyramidcoder":
            assert (scores["failed_programs"], scores["by_status"]) == (100, {"all_programs_failed": 2})


def test_gold_graphs_stand_in_for_the_vision_models(commands):
    run = commands.evaluate("method=direct", "scenes=gold")
    assert commands.read(run, "metrics.json")["accuracy"] > 70
    assert commands.read(run, "run.json")["gold_scenes"]


def test_faults_are_retried_within_the_concurrency_and_the_key_is_kept_out(commands, server):
    server.faults = [429, 500, 503]
    run = commands.evaluate(
        "method=pyramidcoder_majority", "limit=3", "llm.concurrency=2", "logger=wandb", *server.options
    )
    scores = commands.read(run, "metrics.json")
    assert scores["by_status"] == {"ok": 3}
    assert scores["prompt_tokens"] == 20 * scores["completion_tokens"] == 100 * (len(server.bodies) - 3)
    assert server.most_busy == 2
    assert not any(KEY.encode() in path.read_bytes() for path in run.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("status", "tries", "advice"), [(401, 1, "Set LLM_API_KEY"), (404, 1, "llm.name"), (500, 3, "again")]
)
def test_a_lasting_fault_stops_the_run_with_its_reason(commands, server, status, tries, advice):
    server.faults = [status] * 100
    with pytest.raises(InputError, match=f"(?s)fault {status}.*{advice}") as error:
        commands.evaluate("method=codevqa", "limit=1", "llm.retries=2", *server.options)
    assert len(server.bodies) == tries
    assert KEY not in str(error.value)


@pytest.mark.parametrize("option", [f"+llm.api_key={KEY}", f"llm.url=http://me:{KEY}@127.0.0.1/v1"])
def test_a_key_among_the_options_is_refused_before_anything_is_written(commands, server, tmp_path, option):
    with pytest.raises(InputError) as error:
        commands.evaluate("method=codevqa", *server.options, option, f"out={tmp_path / 'run'}")
    assert KEY not in str(error.value) and not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("I would say Dark Blue.", ("red", "dark", "dark blue"), "dark blue"),
        ("It is a tie, but B.", ("A", "B"), "B"),
        ("None, I know.", ("yes", "no"), None),
    ],
)
def test_a_served_model_can_only_pick_a_candidate(text, options, expected):
    assert named_option(text, options) == expected


@pytest.fixture
def other_data(tmp_path):
    """Two questions of VQAv2 and two statements of NLVR2, in their official files."""
    (tmp_path / "val2014").mkdir()
    (tmp_path / "dev").mkdir()
    for name in ("val2014/COCO_val2014_000000000025.jpg", "dev/dev-1-0-img0.png", "dev/dev-1-0-img1.png"):
        Image.new("RGB", (60, 40)).save(tmp_path / name, "JPEG")
    questions = [{"question_id": key, "image_id": 25, "question": f"Is it {key}?"} for key in (1, 2)]
    answers = {1: ["Yes!"] * 2 + ["no"] * 8, 2: ["yes"] * 10}
    notes = [{"question_id": key, "answers": [{"answer": a} for a in given]} for key, given in answers.items()]
    (tmp_path / "v2_OpenEnded_mscoco_val2014_questions.json").write_text(json.dumps({"questions": questions}))
    (tmp_path / "v2_mscoco_val2014_annotations.json").write_text(json.dumps({"annotations": notes}))
    rows = [
        {"identifier": f"dev-1-0-{i}", "sentence": "A dog sits.", "label": label}
        for i, label in enumerate(("True", "False"))
    ]
    (tmp_path / "dev.json").write_text("\n".join(map(json.dumps, rows)))
    return tmp_path


def test_vqav2_gets_the_soft_score_and_exact_match(commands, server, other_data):
    run = commands.evaluate("method=codevqa", "data=vqav2", f"data.root={other_data}", *server.options)
    assert "VisionLanguageModel" in commands.read(run, "run.json")["config"]["method"]["vision"]["_target_"]
    scores = commands.read(run, "metrics.json")
    assert (scores["accuracy"], scores["exact_match"]) == pytest.approx(((60 + 100) / 2, 50))
    assert commands.read(run, "predictions.json")[0] == {"question_id": 1, "answer": "yes"}


def test_nlvr2_asks_about_two_photos_with_six_examples(commands, server, other_data):
    server.reply = "answer = len(images) == 2"
    run = commands.evaluate("method=codevqa", "data=nlvr2", f"data.root={other_data}", *server.options)
    assert (run / "predictions.csv").read_text() == "dev-1-0-0,True\ndev-1-0-1,True\n"
    assert [commands.read(run, "metrics.json")[name] for name in ("accuracy", "consistency")] == [50, 50]
    messages = server.bodies[0]["messages"]
    assert (len(messages), messages[-1]["content"]) == (13, "# Question: Is it true that a dog sits?")


def test_a_table_is_one_command_and_resumes_where_it_stopped(server, toy, other_data, tmp_path):
    options = [f"gqa={toy}", f"vqav2={other_data}", f"out={tmp_path / 'table'}", "limit=2", "logger=csv", "query=vqa"]
    options += [*server.options, "llm.concurrency=1", "size=small"]
    server.faults = [200] * 5 + [401]
    with pytest.raises(InputError):
        run_table(["4", *options])
    table = run_table(["4", *options])
    assert "| w/o answer aggregator |" in table and "50.0" in table and "(62.1)" in table
    asked = len(server.bodies)
    assert (run_table(["4", *options]), len(server.bodies)) == (table, asked)
    assert len(list((tmp_path / "table").glob("*/report.html"))) == 8


def test_a_run_in_which_nearly_all_programs_fail_has_no_score(commands, server, tmp_path):
    server.reply = "answer = vqa(img)"
    with pytest.raises(InputError, match="failed for 32 of 32 questions, most often with: 'vqa' is not available"):
        commands.evaluate("method=codevqa", "scenes=gold", *server.options, f"out={tmp_path / 'run'}")
    assert not (tmp_path / "run" / "metrics.json").exists()


def test_a_program_that_was_cut_off_or_refused_does_not_run(commands, server):
    cut_off = {"choices": [{"message": {"content": "answer = 'no'"}, "finish_reason": "length"}]}
    server.habit = lambda body: (
        (400, {"error": "Blocked."}) if "there" in body["messages"][-1]["content"] else (200, cut_off)
    )
    records = commands.read(
        commands.evaluate("method=codevqa", "scenes=gold", "limit=9", *server.options), "records.jsonl"
    )
    assert {record["status"] for record in records} == {"all_programs_failed"}
    for record in records:
        assert ("Blocked" if "there" in record["question"] else "cut off") in record["candidates"][0]["error"]


@contextmanager
def transformers_serve(name, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [Path(sys.executable).with_name("transformers"), "serve", name, "--host=127.0.0.1", f"--port={port}"]
    command += ["--device=cpu", "--dtype=float32"]
    with (folder / "server.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def test_a_real_server_is_shown_a_picture(commands, tmp_path):
    name = tiny_models.real("HuggingFaceTB/SmolVLM-256M-Instruct")
    Image.new("RGB", (400, 60), "red").save(tmp_path / "a.png")
    (tmp_path / "q.csv").write_text("question,image,answer\nWhat color is this picture?,a.png,red")
    with transformers_serve(name, tmp_path) as url:
        served = ["vision=served", f"vision.name={name}", f"vision.url={url}", "vision.retries=30"]
        run = commands.evaluate("method=direct_constrained", "data=custom", f"data.root={tmp_path / 'q.csv'}", *served)
    assert commands.read(run, "metrics.json")["accuracy"] == 100


def test_a_real_server_gives_the_local_models_programs(commands, tiny_llm_options, tmp_path):
    options = ["method=codevqa", "limit=2", *tiny_llm_options, "llm.chat=true"]
    options.append("method.coder.examples.selection=retrieved")  # a local LLM and a server differ in their default
    with transformers_serve(tiny_llm_options[0].partition("=")[2], tmp_path) as url:
        local = commands.evaluate(*options)
        served = commands.evaluate(*options, "llm=served", f"llm.url={url}", "llm.retries=20")
    codes = [[r["candidates"][0]["code"] for r in commands.read(run, "records.jsonl")] for run in (local, served)]
    assert codes[0] == codes[1]
    assert commands.read(served, "metrics.json")["completion_tokens"] > 0
