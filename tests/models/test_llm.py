import pytest
import torch
from transformers import AutoModelForCausalLM

from models.pyramidcoder.llm import LocalLLM, Request
from tests.tiny_models import save_llm
from vqa_core.errors import InputError

SHARED = "A long prompt that every request follows.\n\n"
TEXTS = ["a", "Quite a bit longer than the others:", "é?"]


@pytest.fixture(scope="module", params=["llama", "qwen2"])
def llms(request, tmp_path_factory):
    folder = save_llm(tmp_path_factory.mktemp("llm"), request.param)
    ours = LocalLLM(folder)
    ours.load(torch.device("cpu"), torch.float32)
    return ours, AutoModelForCausalLM.from_pretrained(folder)


@pytest.mark.parametrize("shared", [SHARED, ""])
def test_greedy_text_equals_stock_generation(llms, shared):
    ours, stock = llms
    expected = []
    for text in TEXTS:
        ids = ours.tokenizer(shared + text, return_tensors="pt").input_ids
        written = stock.generate(ids, max_new_tokens=25, do_sample=False)[0, ids.shape[1] :]
        expected.append(ours.tokenizer.decode(written, skip_special_tokens=True))
    requests = [Request(text) for text in TEXTS]
    assert ours.complete(shared, requests, stop=[], max_tokens=25) == expected
    stop = next(letter for letter in expected[0][2:] if letter.isascii())
    assert ours.complete(shared, requests, stop=[stop], max_tokens=25) == [text.split(stop)[0] for text in expected]


def test_samples_depend_on_the_seed_and_not_on_the_batch(llms):
    def complete(requests):
        return llms[0].complete(SHARED, requests, stop=[], max_tokens=12)

    requests = [Request(text, 1.0, seed) for text in TEXTS for seed in "xy"]
    together = complete(requests)
    assert together == [complete([request])[0] for request in requests]
    assert len(set(together)) == len(requests)


def test_likelihoods_equal_the_stock_models(llms):
    ours, stock = llms
    pairs = [("Best:", " yes"), ("The best:", " a longer one")]
    expected = []
    for text, ending in pairs:
        ids = ours.tokenizer(SHARED + text + ending, return_tensors="pt").input_ids
        labels = ids.clone()
        labels[0, : -len(ending)] = -100
        expected.append(-stock(ids, labels=labels).loss.item() * len(ending))
    assert ours.log_likelihoods(SHARED, pairs) == pytest.approx(expected, abs=1e-3)


def test_a_missing_model_is_a_clear_error(tmp_path):
    with pytest.raises(InputError, match="Cannot load the model"):
        LocalLLM(str(tmp_path)).load(torch.device("cpu"), torch.float32)
