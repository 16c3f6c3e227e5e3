"""A language model as the parser of last resort."""

from collections.abc import Mapping
from pathlib import Path

from models.batching import Batched
from models.llm.base import LLM, Request
from models.llm.prompt import first_line, read_template
from vqa_core.coverage import beyond_programs, why_not
from vqa_core.language.parsing import NO_OPERATIONS
from vqa_core.program import Program, parse_program
from vqa_core.record import Usage

MAX_TOKENS = 128


class LLMProgramWriter:
    """Has an LLM write the program of a text that the built-in parser cannot read.

    `operations` maps an adjective-like word or phrase to the name of a user's operation from objects to objects.
    """

    def __init__(self, llm: LLM, operations: Mapping[str, str] = NO_OPERATIONS) -> None:
        self.llm = llm
        self.operations = operations
        self.template = read_template(Path(__file__).with_name("write_program.toml"))

    def write(self, question: str, usage: Usage) -> Batched[Program | None]:
        """Returns the LLM's program if `why_not` accepts it. The LLM is not asked where no program could answer."""
        if beyond_programs(question):
            return None
        own_steps = "".join(f'\n{name}   keeps the objects that are "{word}"' for word, name in self.operations.items())
        prompt = self.template.fill(text=" ".join(question.split()), own_steps=own_steps)
        reply = yield from self.llm.ask(Request(prompt, MAX_TOKENS), usage)
        program = _program_in(reply)
        fault = why_not(question, program, self.operations)
        return None if fault else program


def _program_in(reply: str) -> Program:
    """Returns the program in a reply, or an empty one. A chat model may put it in backticks, or repeat its label."""
    start = reply.find("select:")
    if start < 0:
        return ()
    line = first_line(reply[start:])
    return parse_program(line.strip("`. "))
