import pytest

from models.batching import run, together
from models.llm.base import LLM, Reply
from models.program_parser.llm_writer import LLMProgramWriter
from vqa_core.coverage import why_not
from vqa_core.program import parse_program
from vqa_core.record import Usage

QUESTION = "Has the gate been closed?"
PROGRAM = "select: gate -> the -> filter: closed -> holds"


class ScriptedLLM(LLM):
    """Gives one reply to every request, and caches nothing."""

    def __init__(self, text, fault=None):
        self.text = text
        self.fault = fault
        self.batches = []

    def work(self, requests):
        self.batches.append(requests)
        return [(reply, True) for reply in self.reply(requests)]

    def reply(self, requests):
        return [Reply(self.text, 10, 2, fault=self.fault) for _ in requests]


def written(llm, question=QUESTION, **options):
    return run(LLMProgramWriter(llm, **options).write(question, Usage()))


@pytest.mark.parametrize(
    "reply", [f" {PROGRAM}", f"Program: `{PROGRAM}`.", f"```\n{PROGRAM}\n```\nIt checks the gate."]
)
def test_a_true_program_is_returned(reply):
    assert written(ScriptedLLM(reply)) == parse_program(PROGRAM)


@pytest.mark.parametrize(
    "reply",
    [
        "none",
        "",
        "select: gate -> the",
        "select: gate -> open it -> holds",
        "select: gate -> query: color",
        "select: gate -> the -> filter: not(closed) -> holds",
        "select: fence -> the -> filter: closed -> holds",
    ],
)
def test_any_other_reply_gives_none(reply):
    assert written(ScriptedLLM(reply)) is None


def test_a_reply_that_was_cut_off_gives_none():
    assert written(ScriptedLLM(PROGRAM, fault="too long")) is None


def test_the_llm_is_not_asked_what_no_program_can_answer():
    llm = ScriptedLLM(PROGRAM)
    assert written(llm, "Why is the gate closed?") is None
    assert llm.batches == []


def test_questions_share_a_batch_and_their_tokens_are_counted():
    llm = ScriptedLLM(PROGRAM)
    writer = LLMProgramWriter(llm)
    usage = Usage()
    run(together(writer.write(question, usage) for question in (QUESTION, "Has the {door} been closed?")))
    assert [len(batch) for batch in llm.batches] == [2]
    assert (usage.prompt_tokens, usage.completion_tokens) == (20, 4)


def test_a_users_operation_is_offered_and_accepted():
    program = "select: gate -> rustiest -> filter: closed -> holds"
    llm = ScriptedLLM(program)
    assert written(llm, "Has the most rusty gate been closed?", operations={"most rusty": "rustiest"}) == parse_program(
        program
    )
    assert "\nrustiest " in llm.batches[0][0].prompt.instruction


def test_the_prompts_examples_pass_the_check():
    for example in LLMProgramWriter(ScriptedLLM("")).template.examples:
        if example["program"] != "none":
            assert why_not(example["text"], parse_program(example["program"])) is None, example["text"]
