"""`train.py` and `eval.py`, from their options to the run folder."""

import json
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import transformers
from torch.optim.optimizer import register_optimizer_step_post_hook

from compvqa.tracking.wandb_run import has_wandb_credentials
from datamodules.toy import write_toy_set
from tests import tiny_models
from vqa_core.errors import InputError

PROJECT = Path(__file__).parents[3]
QUESTIONS = "val_balanced_questions.json"


@pytest.fixture
def root(toy, tmp_path):
    """A copy of the toy set with only the evaluated split."""
    return shutil.copytree(toy, tmp_path / "data", ignore=shutil.ignore_patterns("train_*"))


def edit_questions(root, change):
    """Calls `change` on each question of val, and writes the file again."""
    questions = json.loads((root / QUESTIONS).read_text())
    for question in questions.values():
        change(question)
    (root / QUESTIONS).write_text(json.dumps(questions))


def run_script(folder, name, *arguments):
    command = [sys.executable, PROJECT / name, *arguments]
    return subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)


def test_a_run_folder_is_complete(commands, lxmert_run):
    records = commands.read(lxmert_run, "records.jsonl")
    description = commands.read(lxmert_run, "run.json")
    questions = commands.read(commands.root, QUESTIONS)
    assert [record["question_id"] for record in records] == list(questions)
    assert set(records[0]["program"][0]) == {"operation", "argument"}
    assert commands.read(lxmert_run, "predictions.json") == [
        {"questionId": record["question_id"], "prediction": record["answer"]} for record in records
    ]
    right = [record for record in records if record["answer"] == questions[record["question_id"]]["answer"]]
    assert commands.read(lxmert_run, "metrics.json")["accuracy"] == pytest.approx(100 * len(right) / 200)
    assert (description["gold_programs"], description["gold_scenes"], description["partial"]) == (True, False, False)
    assert "val/accuracy" in next(lxmert_run.glob("logs/*/metrics.csv")).read_text()
    assert torch.load(lxmert_run / "model.ckpt", weights_only=True)["compvqa"]["format"] == 2


def test_a_moved_checkpoint_gives_the_same_answers_without_the_training_data(commands, lxmert_run, root, tmp_path):
    moved = shutil.copy(lxmert_run / "model.ckpt", tmp_path / "epoch=1,é.ckpt")
    run = commands.evaluate("method=lxmert_exec", f"checkpoint={moved}", "programs=gold", f"data.root={root}")
    assert commands.read(run, "predictions.json") == commands.read(lxmert_run, "predictions.json")


def test_unnamed_stages_are_the_newest_on_the_same_data(commands, parser_run, lxmert_run, root):
    description = commands.read(commands.evaluate("method=symbolic", "scenes=gold", "limit=5"), "run.json")
    assert (description["config"]["programs"], description["gold_programs"]) == (str(parser_run), False)
    assert description["partial"]
    with pytest.raises(InputError, match=r"python train\.py model=program_parser data=gqa"):
        commands.evaluate("method=symbolic", f"data.root={root}")


def test_parsed_programs_answer_questions_that_have_none(commands, parser_run, root):
    edit_questions(root, lambda question: question.pop("semantic"))
    run = commands.evaluate("method=symbolic", f"programs={parser_run}", "scenes=gold", f"data.root={root}")
    scores = commands.read(run, "metrics.json")
    assert scores["accuracy"] > 85
    assert scores["function_accuracy"] is None


def test_a_parser_is_scored_on_programs_alone(commands, parser_run):
    scores = commands.read(commands.evaluate("method=program_parser", f"checkpoint={parser_run}"), "metrics.json")
    assert scores == commands.read(parser_run, "metrics.json")
    assert scores["accuracy"] is None
    assert scores["function_accuracy"] > 85


@pytest.mark.parametrize("method", ["symbolic", "lxmert_exec"])
def test_no_answer_changes_with_ids_absence_marks_or_option_order(commands, lxmert_run, root, method):
    rng = random.Random(0)

    def scramble(question):
        for step in question["semantic"]:
            argument = re.sub(r"\((\d+|-)\)", lambda _: rng.choice(["(-)", "(12)", "(3,4) "]), step["argument"])
            step["argument"] = "|".join(reversed(argument.split("|")))

    options = [f"method={method}", "programs=gold", f"data.root={root}"]
    if method == "lxmert_exec":
        options.append(f"checkpoint={lxmert_run}")
    before = commands.read(commands.evaluate(*options), "records.jsonl")
    edit_questions(root, scramble)
    assert commands.read(commands.evaluate(*options), "records.jsonl") == before


def test_lxmert_learns_to_look_at_unseen_images(commands, tmp_path):
    write_toy_set(tmp_path, train_images=400, val_images=40, seed=2)
    data = [f"data.root={tmp_path}", "batch_size=32"]
    run = commands.train("model=lxmert_exec", "epochs=4", "min_questions=0", "model.feature_dropout=0", *data)

    def accuracy(*control):
        evaluated = commands.evaluate("method=lxmert_exec", f"checkpoint={run}", "programs=gold", *data, *control)
        return commands.read(evaluated, "metrics.json")["accuracy"]

    assert accuracy() > 65
    assert accuracy("data.shuffle_features=true") < accuracy() - 10
    assert accuracy("method.shuffle_selections=true") < accuracy() - 10


def test_plain_lxmert_needs_no_programs_and_starts_from_pretrained_weights(commands, root, tmp_path):
    (tmp_path / "answers.json").write_text('["yes", "no", "red", "cat"]')
    stock = tiny_models.save_lxmert(tmp_path / "stock")
    options = [f"model.pretrained={stock}", f"model.pretrained_answers={tmp_path / 'answers.json'}", "model.lr=0"]
    run = commands.train("model=lxmert_exec", "size=full", "recurrence=none", "data.workers=0", "epochs=1", *options)
    weights = torch.load(run / "model.ckpt", weights_only=True)["state_dict"]
    expected = transformers.LxmertModel.from_pretrained(stock).state_dict()
    torch.testing.assert_close({name: weights[f"model.lxmert.{name}"] for name in expected}, dict(expected))
    shutil.rmtree(stock)
    edit_questions(root, lambda question: question.pop("semantic"))
    evaluated = commands.evaluate("method=lxmert_exec", f"checkpoint={run}", f"data.root={root}")
    assert commands.read(evaluated, "predictions.json") == commands.read(run, "predictions.json")


def test_the_wrong_checkpoint_is_refused(commands, parser_run, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes((parser_run / "model.ckpt").read_bytes()[:999])
    for path, message in (
        (parser_run, "holds ProgramParser"),
        (tmp_path, "no checkpoint"),
        (tmp_path / "cut.ckpt", "damaged"),
    ):
        with pytest.raises(InputError, match=message):
            commands.evaluate("method=lxmert_exec", f"checkpoint={path}", "programs=gold")


@pytest.mark.parametrize(
    ("change", "message"),
    [(lambda rows: rows[2:], "no prediction for 2 of the 200"), (lambda rows: rows + rows[:1], "repeats 1")],
)
def test_an_incomplete_prediction_file_is_not_scored(commands, lxmert_run, tmp_path, change, message):
    (tmp_path / "mine.json").write_text(json.dumps(change(commands.read(lxmert_run, "predictions.json"))))
    with pytest.raises(InputError, match=message):
        commands.evaluate("method=predictions", f"predictions={tmp_path / 'mine.json'}")


def test_the_script_logs_to_wandb_offline_without_asking(toy, tmp_path):
    done = run_script(
        tmp_path, "eval.py", "method=symbolic", "programs=gold", "scenes=gold", "data=gqa", f"data.root={toy}"
    )
    assert done.returncode == 0, done.stderr
    (run,) = (tmp_path / "runs").iterdir()
    assert f"Report: {run.relative_to(tmp_path) / 'report.html'}" in done.stdout
    assert b"accuracy" in next(run.glob("wandb/offline-run-*/*.wandb")).read_bytes()


def test_wandb_credentials_are_found_in_netrc(tmp_path, monkeypatch):
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert not has_wandb_credentials()
    (tmp_path / "netrc").write_text("machine api.wandb.ai login user password example")
    assert has_wandb_credentials()


def test_bad_input_ends_in_one_line_and_leaves_no_run(tmp_path):
    done = run_script(tmp_path, "train.py", "model=lxmert_exec", "data=gqa", "data.root=nowhere")
    assert (done.returncode, done.stderr.count("\n"), list(tmp_path.iterdir())) == (1, 1, [])
    assert "data.root=nowhere is not a folder" in done.stderr


def test_restricted_answers_are_among_the_programs_options(commands, lxmert_run):
    def strays(restrict):
        """Counts the answers to a choice that are neither of its options."""
        options = [f"checkpoint={lxmert_run}", "programs=gold", f"method.restrict_answers={restrict}"]
        records = commands.read(commands.evaluate("method=lxmert_exec", *options), "records.jsonl")
        choices = [record for record in records if record["program"][-1]["operation"].startswith("choose")]
        return len([each for each in choices if each["answer"] not in each["program"][-1]["argument"].split("|")])

    assert strays(True) == 0 < strays(False)


def test_the_papers_parser_trains_past_a_program_outside_the_grammar(commands, root, caplog):
    questions = commands.read(root, QUESTIONS)
    next(iter(questions.values()))["semantic"][-1]["operation"] = "weigh"
    (root / "train_balanced_questions.json").write_text(json.dumps(questions))
    run = commands.train("model=program_parser", "model.arguments=whole", "epochs=1", f"data.root={root}")
    assert "Not learning from 1 programs" in caplog.text
    assert commands.read(run, "metrics.json")["questions"] == 200


def test_compile_changes_no_answer(commands, lxmert_run):
    options = ["method=lxmert_exec", f"checkpoint={lxmert_run}", "programs=gold", "scenes=regions", "compile=true"]
    with torch.compiler.set_stance("force_eager"):
        run = commands.evaluate(*options)
    assert commands.read(run, "predictions.json") == commands.read(lxmert_run, "predictions.json")


def test_bf16_training_has_a_fused_optimiser_and_still_clips(commands):
    norms = []

    def note(optimizer, args, kwargs):
        gradients = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        norms.append((optimizer.defaults["fused"], float(torch.nn.utils.get_total_norm(gradients))))

    options = ["trainer.precision=bf16-mixed", "trainer.gradient_clip_val=0.01", "min_questions=0", "limit=64"]
    with register_optimizer_step_post_hook(note):
        commands.train("model=lxmert_exec", "epochs=1", *options)
    assert norms == [(True, pytest.approx(0.01, rel=1e-3))] * 2
