"""Served models, against a mock with the habits of real servers."""

import base64
import json
import math
from io import BytesIO

import pytest
from PIL import Image

from models.batching import run, together
from models.llm.base import Reply, Request
from models.llm.prompt import Prompt
from models.llm.served import ServedLLM
from models.runtime.reply_cache import through_cache
from models.vision.images import Crop, QuestionImage
from models.vision.served import ServedVision
from vqa_core.errors import InputError
from vqa_core.record import Usage

CODE = Request(Prompt("", (), "Write."), 50, ("\n\n",))


def said(content, ending="stop", **more):
    return 200, {"choices": [{"message": {"content": content}, "finish_reason": ending, **more}]}


def refusal(message):
    return 400, {"error": {"message": message}}


def send(server, *requests, **options):
    llm = ServedLLM("mock", server.url, **options)
    return run(together(llm.send(request, Usage()) for request in requests or [CODE]))


def wants_other_fields(body):
    if "max_tokens" in body:
        return refusal("Use 'max_completion_tokens'.")
    unknown = body.keys() & {"temperature", "chat_template_kwargs", "reasoning_effort"}
    if unknown:
        return refusal(f"Unknown parameter: '{min(unknown)}'.")
    return said("right") if body["max_completion_tokens"] > 1000 else said(None, "length")


@pytest.mark.parametrize(
    "habit",
    [
        lambda body: said("<think>\nwrong\n</think>\n\nright"),
        lambda body: said("wrong</think>right"),
        lambda body: said("wrong" if body["chat_template_kwargs"]["enable_thinking"] else "right"),
        lambda body: said("<think>wrong</think>right") if body["max_tokens"] > 50 else said("<think>wro", "length"),
        lambda body: said([{"type": "thinking", "thinking": "wrong"}, {"type": "text", "text": "right"}]),
        lambda body: refusal("Bad request.") if "seed" in body else said("right"),
        wants_other_fields,
    ],
)
def test_the_reply_is_found_whatever_the_dialect(server, habit):
    server.habit = habit
    assert [(reply.text, reply.fault) for reply in send(server)] == [("right", "")]


def test_extra_fields_are_sent_and_tell_replies_apart(server):
    server.habit = lambda body: said(str(body.get("top_p")))
    assert [send(server, extra=extra)[0].text for extra in ({}, {"top_p": 0.5})] == ["None", "0.5"]


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (said(None, "length"), r"raise llm\.thinking_tokens"),
        ((200, {"choices": [{}]}), "empty"),
        (refusal("No."), "No"),
    ],
)
def test_a_server_that_never_replies_stops_the_run(server, reply, message):
    server.habit = lambda body: reply
    with pytest.raises(InputError, match=message):
        send(server)


@pytest.mark.parametrize(
    "reply", [said(""), said("answer =", "length"), said(None, "content_filter"), refusal("Too long for max_tokens.")]
)
def test_one_prompts_fault_is_its_own_and_is_not_cached(server, reply):
    server.habit = lambda body: reply if "Write." in body["messages"][0]["content"] else said("right")
    failed, other = send(server, CODE, CODE._replace(prompt=Prompt("", (), "Other.")))
    assert failed.fault and (other.text, other.fault) == ("right", "")
    server.habit = lambda body: said("mended")
    assert send(server)[0].text == "mended"


@pytest.mark.parametrize(
    ("text", "tokens", "expected"),
    [("", 0, "new"), ("cut", 50, "new"), ("<think>a", 9, "new"), ("<think>a</think>old", 9, "old")],
)
def test_of_the_replies_that_were_cached_unchecked_only_the_whole_are_used(server, text, tokens, expected):
    server.habit, key = lambda body: said("new"), (ServedLLM("mock", server.url).identity(), CODE)
    through_cache([CODE], lambda _: key, lambda _: [(text, 1, tokens, ())], Reply, lambda *_: True, True)
    assert send(server)[0].text == expected


def test_a_vision_server_gets_two_photos_as_two_and_gives_probabilities(server, tmp_path):
    sizes = [(40, 30), (90, 120)]
    for size in sizes:
        Image.new("RGB", size).save(tmp_path / f"{size[0]}.png")
    image = QuestionImage(sorted(tmp_path.glob("*.png")))
    vision, crop = ServedVision("mock", server.url), Crop(image, image.whole)
    top = [
        {"token": token, "logprob": math.log(p)}
        for token, p in (("Yes", 0.4), (" yes", 0.2), ("No", 0.2), ("The", 0.2))
    ]
    server.habit = lambda body: said("Yes.", logprobs={"content": [{"top_logprobs": top}]})
    assert run(vision.choose(crop, "Is it?", ("no", "yes"))).probs == pytest.approx((0.25, 0.75), abs=1e-4)
    *pictures, _ = server.bodies[0]["messages"][0]["content"]
    assert [
        Image.open(BytesIO(base64.b64decode(p["image_url"]["url"].partition(",")[2]))).size for p in pictures
    ] == sizes
    server.habit = lambda body: said("It is a fig.")
    assert run(vision.choose(crop, "What?", ("plum", "fig")))[:2] == ("fig", pytest.approx(1, abs=1e-4))
    server.habit = lambda body: refusal("Blocked.") if "Who" in json.dumps(body) else said("Fig")
    assert "Blocked" in run(vision.ask(crop, "Who?", Usage())).fault
