import json
import random

import numpy as np
import pytest
import torch
import transformers
from lightning_fabric.utilities import move_data_to_device

from benchmarks.lxmert import draw_batch
from benchmarks.stock_lxmert import stock_forward
from models.lxmert.packing import pack
from models.lxmert.pretrained import StockLxmert
from models.lxmert.recurrent import RECURRENCES, RecurrentLxmert
from models.lxmert.tokenizer import build_tokenizer
from models.runtime import kernels
from tests import tiny_models
from vqa_core.errors import InputError
from vqa_core.scene import Regions


def make_model(recurrence, **changes):
    torch.manual_seed(0)
    config = tiny_models.lxmert_config(**{"initializer_range": 0.2} | changes)
    return RecurrentLxmert(config, answers=3, recurrence=recurrence).eval()


def draw_questions(seed, region_counts=(6,)):
    """Mixed lengths and step counts, with an empty selection, a question that has no step, and two that are alike."""
    rng, arrays = random.Random(seed), np.random.default_rng(seed)
    tokens = [rng.choices(range(1, 50), k=rng.randint(3, 12)) for _ in range(7)]
    counts = rng.choices(region_counts, k=7)
    regions = [Regions(arrays.random((n, 4), np.float32), arrays.random((n, 432), np.float32)) for n in counts]
    selections = [[rng.sample(range(n), rng.randint(0, n)) for _ in range(rng.randint(1, 4))] for n in counts]
    selections[1], selections[2][0] = [], []
    regions[4], selections[4][0] = regions[0], selections[0][0]  # the same image, and the same first step
    selections[4][1:] = [[index % counts[0] for index in found[:1]] for found in selections[4][1:]]
    return tokens, regions, selections


def outputs_and_gradients(model, forward):
    model.zero_grad()
    scores = forward()
    scores.sin().sum().backward()
    return scores, {name: p.grad for name, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("onednn", "static"), [(False, False), (True, False), (False, True)])
def test_outputs_and_gradients_equal_a_loop_over_the_stock_model(seed, onednn, static, monkeypatch):
    monkeypatch.setattr(kernels, "IS_AMD", onednn)
    monkeypatch.setattr(kernels, "HAS_AVX512", onednn)
    monkeypatch.setattr(kernels, "MIN_WIDTH", 0)
    model, questions = make_model("paper"), draw_questions(seed)
    ours = outputs_and_gradients(model, lambda: model(pack(*questions, static)))
    stock = outputs_and_gradients(model, lambda: stock_forward(model, *questions))
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)
    assert ours[1]["nothing_found"].abs().max() > 1e-3


@pytest.mark.parametrize("recurrence", RECURRENCES)
def test_every_trained_weight_gets_a_gradient(recurrence):
    model = make_model(recurrence)
    _, gradients = outputs_and_gradients(model, lambda: model(pack(*draw_questions(0))))
    assert set(gradients) == {name for name, p in model.named_parameters() if p.requires_grad}


def test_gated_starts_as_plain_lxmert_and_can_leave_it():
    plain, gated, batch = make_model("none"), make_model("gated"), pack(*draw_questions(0))
    assert torch.equal(gated(batch), plain(batch))
    _, gradients = outputs_and_gradients(gated, lambda: gated(batch))
    gated.gate.data -= gradients["gate"].sign() / 2
    changed = (gated(batch) - plain(batch)).abs().amax(1) > 1e-4
    assert changed.tolist() == [True, False, True, True, True, True, True]


@pytest.mark.parametrize("recurrence", RECURRENCES)
@pytest.mark.parametrize("static", [False, True])
def test_a_questions_scores_do_not_depend_on_its_batch(recurrence, static):
    model, questions = make_model(recurrence), draw_questions(0, region_counts=(0, 1, 5, 9))
    if recurrence == "gated":
        model.gate.data += 0.5
    alone = [model(pack(*([part[q]] for part in questions))) for q in range(7)]
    torch.testing.assert_close(model(pack(*questions, static)), torch.cat(alone), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("recurrence", RECURRENCES)
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_bf16_stays_close_to_fp32(recurrence, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    model = make_model(recurrence, initializer_range=0.02).to(device)
    batch = move_data_to_device(pack(*draw_questions(0)), device)
    with torch.autocast(device, torch.bfloat16):
        scores = model(batch)
    scores.sum().backward()
    torch.testing.assert_close(scores.float(), model(batch), atol=0.05, rtol=0.05)


@pytest.mark.parametrize("recurrence", RECURRENCES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_frozen_weights_give_the_same_scores(recurrence, dtype, monkeypatch):
    monkeypatch.setattr(kernels, "MIN_WIDTH", 0)
    model, batch = make_model(recurrence, initializer_range=0.1), pack(*draw_questions(0))
    expected, tolerance = model(batch).detach(), 1e-4 if dtype == torch.float32 else 0.03
    model.freeze(dtype)
    with torch.inference_mode(), torch.autocast("cpu", enabled=dtype == torch.bfloat16):
        torch.testing.assert_close(model(batch).float(), expected, atol=tolerance, rtol=0)
    assert expected.std(0).min() > 0.03


def test_an_image_and_a_selection_that_questions_share_are_encoded_once():
    image, other = (Regions(np.zeros((5, 4), np.float32), np.zeros((5, 8), np.float32)) for _ in range(2))
    batch = pack([[1, 2]] * 4, [image, image, image, other], [[[0, 1]], [[0, 1]], [[2]], [[0, 1]]])
    assert [(step.views.rows, step.regions.rows) for step in batch.passes] == [(10, 20), (5, 7)]
    assert len(batch.features) == 10


@pytest.mark.parametrize("recurrence", RECURRENCES)
@pytest.mark.parametrize("static", [False, True])
def test_a_step_never_reads_a_value_back_from_the_device(recurrence, static):
    """Tensors on the meta device have no values, so any such read would raise."""
    model = make_model(recurrence).train().to("meta")
    model(move_data_to_device(pack(*draw_questions(0), static), "meta")).sum().backward()
    assert model.lxmert.pooler.dense.weight.grad.is_meta


def test_static_batches_like_gqas_come_in_a_few_shapes():
    rng, config = random.Random(0), transformers.LxmertConfig(visual_feat_dim=1)
    passes = [step for _ in range(200) for step in pack(*draw_batch(rng, config), static=True).passes]
    assert len({(step.words.sources.shape, step.regions.sources.shape) for step in passes}) <= 6


def test_the_encoders_compile_whole_and_once_for_all_shapes(monkeypatch):
    graphs, compile_ = [], torch.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda f, mode, **more: compile_(f, backend=backend, fullgraph=True, **more))
    plain, model, counts = make_model("paper", r_layers=1), make_model("paper", r_layers=1), []
    model.compile_passes()
    for seed, regions in enumerate([(6,), (20,), (30, 50), (9,), (70,)]):
        questions = draw_questions(seed, regions)
        torch.testing.assert_close(model(pack(*questions, static=True)), plain(pack(*questions)), atol=1e-4, rtol=1e-4)
        counts.append(len(graphs))
    torch.compiler.reset()
    assert 3 <= counts[1] == counts[-1] <= 5


def test_a_stock_checkpoint_loads_unchanged(tmp_path):
    folder = tiny_models.save_lxmert(tmp_path)
    stock, model = StockLxmert(folder), make_model("none")
    stock.copy_into(model)
    tokens, regions, selections = draw_questions(0)
    reference = transformers.LxmertModel.from_pretrained(folder)(
        torch.tensor(tokens[:1]), torch.tensor(regions[0].features[None]), torch.tensor(regions[0].boxes[None])
    )
    scores = model(pack(tokens, regions, selections))[:1]
    torch.testing.assert_close(scores, model.answer_head(reference.pooled_output), atol=1e-4, rtol=1e-4)
    text = "Is the Café's [cup] red?"
    assert build_tokenizer(stock.word_pieces).encode(text).ids == tiny_models.bert_tokenizer()(text).input_ids


@pytest.mark.parametrize("row", [str, lambda answer: {"ans": answer, "dsets": ["gqa"]}])
def test_answer_rows_are_transferred_by_string(tmp_path, row):
    stock, model = StockLxmert(tiny_models.save_lxmert(tmp_path)), make_model("none")
    (tmp_path / "answers.json").write_text(json.dumps([row(word) for word in ("cat", "2", "no", "Gray")]))
    assert stock.copy_answers_into(model, ["grey", "zorb", "The two."], tmp_path / "answers.json") == 2
    pooled = torch.randn(2, 32)
    torch.testing.assert_close(model.answer_head(pooled)[:, [0, 2]], stock.model.answer_head(pooled)[:, [3, 1]])
    (tmp_path / "answers.json").write_text('["yes"]')
    with pytest.raises(InputError, match="lists 1 answers"):
        stock.copy_answers_into(model, ["yes"], tmp_path / "answers.json")


def test_a_checkpoint_with_missing_weights_is_refused(tmp_path):
    folder = tiny_models.save_lxmert(tmp_path, transformers.LxmertModel)
    tiny_models.lxmert_config(l_layers=3).save_pretrained(folder)
    with pytest.raises(InputError, match="not a whole LXMERT"):
        StockLxmert(folder)
