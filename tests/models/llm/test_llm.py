import pytest
import torch
from transformers import AutoModelForCausalLM

from models.batching import run, together
from models.llm.base import Request
from models.llm.local import LocalLLM
from models.llm.prompt import Prompt
from models.llm.stock import StockEngine
from tests.tiny_models import save_llm
from vqa_core.errors import InputError
from vqa_core.record import Usage

INSTRUCTION = "A long instruction that every request follows, and that is read only once."
EXAMPLES = [
    (("Q: one?", "a reply that is long enough to be read with fused attention, " * 2),),
    (("Q: two?", "b"),),
    (),
]
PROMPTS = [Prompt(INSTRUCTION, shown, text) for shown in EXAMPLES for text in ("a", "Quite a bit longer:", "é?")]
FAMILIES = {
    "llama": {},
    "qwen2": {},
    "gpt_bigcode": {},
    "mistral": {"sliding_window": 20},
    "gpt_oss": {"head_dim": 8, "num_local_experts": 2, "num_experts_per_tok": 1},  # attention sinks
    "bloom": {},  # attention of its own
    "gemma2": {"sliding_window": 20, "attn_logit_softcapping": 2.0, "head_dim": 8},
}


@pytest.fixture(scope="module", params=FAMILIES)
def llms(request, tmp_path_factory):
    folder = save_llm(tmp_path_factory.mktemp("llm"), request.param, **FAMILIES[request.param])
    return LocalLLM(folder), AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager")


def texts(llm, requests):
    return [reply.text for reply in llm.reply(requests)]


def stock_text(ours, stock, prompt):
    ids = ours.tokenizer(ours.render(prompt), return_tensors="pt").input_ids
    written = stock.generate(ids, max_new_tokens=15, do_sample=False)[0, ids.shape[1] :]
    return ours.tokenizer.decode(written, skip_special_tokens=True)


def test_greedy_text_equals_stock_generation(llms):
    ours, stock = llms
    expected = [stock_text(ours, stock, prompt) for prompt in PROMPTS]
    assert isinstance(ours.engine, StockEngine) == (stock.config.model_type in ("gpt_oss", "bloom"))
    assert texts(ours, [Request(PROMPTS[4], 15, ())]) == [expected[4]]  # a first start that few others share
    assert texts(ours, [Request(prompt, 15, ()) for prompt in PROMPTS]) == expected
    stop = next(letter for text in expected for letter in text[2:] if letter.isascii())
    assert texts(ours, [Request(p, 15, (stop,)) for p in PROMPTS]) == [text.split(stop)[0] for text in expected]


def test_a_chat_model_gets_its_template(llms):
    ours = LocalLLM(llms[0].name, chat=True)
    assert ours.render(PROMPTS[3]) == f"[user]{INSTRUCTION}\n\nQ: two?<end>[assistant]b<end>[user]a<end>[assistant]"
    assert texts(ours, [Request(PROMPTS[3], 15)]) == [stock_text(ours, llms[1], PROMPTS[3])]


def test_samples_depend_on_the_seed_and_not_on_the_batch(llms):
    requests = [Request(prompt, 12, (), 2.0, f"{seed}{i}") for i, prompt in enumerate(PROMPTS[:5]) for seed in "xy"]
    batched = texts(llms[0], requests)
    assert batched == [texts(llms[0], [request])[0] for request in requests]
    assert len(set(batched)) == len(requests)


def test_likelihoods_equal_the_stock_models(llms):
    ours, stock = llms
    pairs, expected = [], []
    for prompt in PROMPTS[2:5]:
        for ending in (" yes", " a longer one"):
            pairs.append(tuple(tuple(ours.tokenizer(prompt.text() + end).input_ids) for end in ("", ending)))
            logits = stock(torch.tensor([pairs[-1][1]])).logits[0, -len(ending) - 1 : -1]
            expected.append(logits.log_softmax(-1)[range(len(ending)), list(pairs[-1][1][-len(ending) :])].sum().item())
    assert ours.engine.log_likelihoods("test", pairs) == pytest.approx(expected, abs=2e-3)


def test_the_cache_tells_apart_all_that_a_reply_depends_on(tmp_path):
    folder, sampled = save_llm(tmp_path / "llm"), Request(PROMPTS[0], 8, (), 2.0, "seed 0")
    others = [sampled._replace(**change) for change in ({"seed": "1"}, {"temperature": 3.0}, {"prompt": PROMPTS[1]})]

    def ask(llm, *requests):
        usage = Usage()
        return [reply.text for reply in run(together(llm.send(request, usage) for request in requests))], usage

    replies, first = ask(LocalLLM(folder), sampled, sampled, *others)
    assert (first.cached_replies, len(set(replies))) == (1, 4)
    assert first.prompt_tokens == 3 * len(PROMPTS[0].text()) + len(PROMPTS[1].text())
    assert ask(unloaded := LocalLLM(folder), sampled, *others) == (replies[1:], Usage(cached_replies=4))
    assert "engine" not in vars(unloaded)
    assert ask(LocalLLM(save_llm(tmp_path / "other", "qwen2")), sampled)[1].cached_replies == 0


def test_a_missing_model_a_missing_device_and_a_long_prompt_are_clear_errors(tmp_path):
    with pytest.raises(InputError, match="Cannot load the model"):
        LocalLLM(str(tmp_path)).reply([Request(PROMPTS[0])])
    with pytest.raises(InputError, match="no such device"):
        LocalLLM("any", device="cuda:99")
    with pytest.raises(InputError, match="reads 100 tokens"):
        LocalLLM(save_llm(tmp_path, max_position_embeddings=100)).reply([Request(PROMPTS[0])])


@pytest.mark.parametrize(
    ("budget", "expected"), [(40, ("yes", "")), (5, ("", "the budget of tokens went on thinking"))]
)
def test_a_model_that_thinks_gets_a_budget_and_its_thinking_is_not_the_reply(tmp_path, budget, expected):
    llm = LocalLLM(save_llm(tmp_path), chat=True, thinking_tokens=budget)
    script = iter(llm.tokenizer.encode("<think>no, surely</think>\nyes<end>"))
    llm.engine._sample = lambda logits, asking: [next(script)]
    (reply,) = llm.reply([Request(PROMPTS[0], 8)])
    assert (reply.text, reply.fault.partition(";")[0]) == expected
