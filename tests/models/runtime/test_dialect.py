"""Servers that refuse some of a request's fields."""

import math

import pytest
from PIL import Image

from models.batching import run
from models.llm.prompt import Prompt
from models.llm.served import ServedLLM
from models.vision.images import Crop, QuestionImage
from models.vision.served import ServedVision
from tests.models.runtime.test_server import CODE, refusal, said, send
from vqa_core.errors import InputError
from vqa_core.record import Usage


@pytest.fixture
def choose(server, tmp_path):
    """Each call is a new run."""
    Image.new("RGB", (8, 8)).save(tmp_path / "photo.png")
    image = QuestionImage([tmp_path / "photo.png"])
    return lambda: run(ServedVision("mock", server.url).choose(Crop(image, image.whole), "Is it?", ("no", "yes")))


def with_probabilities(**tokens):
    top = [{"token": token, "logprob": math.log(probability)} for token, probability in tokens.items()]
    return said("Yes", logprobs={"content": [{"top_logprobs": top}]})


@pytest.mark.parametrize("message", ["'top_logprobs' must be at most 5.", "Too many logprobs: 20 is above 5."])
def test_a_cap_on_the_top_tokens_still_gives_probabilities(server, choose, message):
    server.habit = lambda body: refusal(message) if body["top_logprobs"] > 5 else with_probabilities(Yes=0.7, No=0.3)
    assert choose().probs == choose().probs == pytest.approx((0.3, 0.7), abs=1e-4)
    assert [body["top_logprobs"] for body in server.bodies] == [20, 5, 20]


def test_an_option_below_a_short_list_is_not_impossible(server, choose):
    server.habit = lambda body: with_probabilities(Yes=0.6, The=0.2)
    assert choose().probs == pytest.approx((0.25, 0.75), abs=1e-4)


def test_forbidden_logprobs_are_not_blamed_on_the_key(server, choose, caplog):
    forbidden = 403, {"error": {"message": "This account may not request logprobs."}}
    server.habit = lambda body: forbidden if "logprobs" in body else said("Yes")
    assert choose()[:3] == ("yes", 1, (0, 1))
    assert "mock refuses logprobs" in caplog.text
    server.habit = lambda body: with_probabilities(Yes=0.7, No=0.3)
    assert choose().confidence == pytest.approx(0.7, abs=1e-4)


def test_any_other_403_is(server):
    server.faults = [403]
    with pytest.raises(InputError, match="Set LLM_API_KEY"):
        send(server)


def test_a_cached_reply_without_probabilities_is_served_as_one(server, choose, monkeypatch, caplog):
    server.habit = lambda body: said("Yes")
    with monkeypatch.context() as patch:  # as release 0.5 stored it
        patch.setattr(
            ServedVision,
            "compute",
            lambda *_: [("yes", 1.000001 / 1.000002, (1e-6 / 1.000002, 1.000001 / 1.000002), "")],
        )
        patch.delattr(ServedVision, "work")
        choose()
    assert choose()[:3] == ("yes", 1, (0, 1))
    assert "have no probabilities" in caplog.text
    assert server.bodies == []


def test_a_sampled_reply_is_cached_but_never_as_a_greedy_one(server, caplog):
    server.habit = lambda body: refusal("Unsupported: 'temperature'.") if "temperature" in body else said("sampled")
    requests = [CODE._replace(prompt=Prompt("", (), f"Write {number}.")) for number in range(5)]
    for _ in range(2):
        assert {reply.text for reply in send(server, *requests)} == {"sampled"}
    assert sum("temperature" not in body for body in server.bodies) == 5
    assert caplog.text.count("mock refuses temperature") == 2
    server.habit = lambda body: said("greedy")
    assert {reply.text for reply in send(server, *requests)} == {"greedy"}


def test_an_error_that_quotes_a_working_field_does_not_drop_it(server):
    server.habit = lambda body: refusal(f"Blocked: {body}") if "Bad." in str(body) else said("right")
    llm = ServedLLM("mock", server.url)
    prompts = [Prompt("", (), text) for text in ("Good.", "Bad.", "Fine.")]
    replies = [run(llm.send(CODE._replace(prompt=prompt), Usage())) for prompt in prompts]
    assert [bool(reply.fault) for reply in replies] == [False, True, False]
    assert [body["temperature"] for body in server.bodies] == [0, 0, 0]
