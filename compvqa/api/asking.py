"""Asks questions about photos of your own. It needs no data set, makes no run and logs nothing."""

from collections.abc import Sequence

from compvqa.api.answer import Answer
from compvqa.api.ask_settings import ask_settings
from compvqa.api.calls import as_arguments, showing_messages
from compvqa.api.loaded_method import IMAGE_ID, LoadedMethod
from compvqa.api.photos import PhotoFiles, Photos
from vqa_core.errors import InputError
from vqa_core.language.instructions import parse_prompt
from vqa_core.limits import CHOICES, PROMPT_CHARACTERS, QUESTION_CHARACTERS, check_question, require_within
from vqa_core.program import Program, Step, parse_program
from vqa_core.question import Question


class Asker:
    """Loads a method once. Its options are those of `eval.py`, as `"llm.name=X"` or as `method="symbolic"`."""

    def __init__(self, *options: str, **named: object) -> None:
        self._options = as_arguments(options, named)
        with showing_messages():
            self._for_photos = {1: LoadedMethod(ask_settings(self._options))}

    def __call__(
        self, photo: Photos, question: str, choices: Sequence[str] | None = None, program: str | Program | None = None
    ) -> Answer:
        """Answers a question about a path, a PIL image or an array, or about a list of two.

        The answer is one of `choices`, if there are any. A `program`, such as `"select: cup -> query: color"`, runs
        in place of the parser's.
        """
        return self._answer(photo, [question_of(1, question, choices, program)])[0]

    def ask_all(self, photo: Photos, questions: Sequence[str]) -> list[Answer]:
        """Answers several questions about the same photo in one batch."""
        if isinstance(questions, str):
            raise InputError("ask_all takes a list of questions.")
        return self._answer(photo, [question_of(number, text) for number, text in enumerate(questions, 1)])

    def _answer(self, photo: Photos, questions: Sequence[Question]) -> list[Answer]:
        files = PhotoFiles(photo)
        with showing_messages():
            return self._method_for(len(files.paths)).answer(files, questions)

    def _method_for(self, photos: int) -> LoadedMethod:
        """Returns the method for this number of photos, loaded on first use. Two have a default of their own."""
        if photos not in self._for_photos:
            settings = ask_settings(self._options, photos)
            for_one = self._for_photos[1]
            self._for_photos[photos] = for_one if for_one.name == settings.name else LoadedMethod(settings)
        return self._for_photos[photos]


def ask(
    photo: Photos,
    question: str,
    *options: str,
    choices: Sequence[str] | None = None,
    program: str | Program | None = None,
    **named: object,
) -> Answer:
    """Answers one question. For more, keep an `Asker`, which loads its models once."""
    return Asker(*options, **named)(photo, question, choices, program)


def question_of(
    number: int, prompt: str, choices: Sequence[str] | None = None, program: str | Program | None = None
) -> Question:
    """Returns a user's question, checked. Its choices may be listed in the prompt itself."""
    if not isinstance(prompt, str):
        raise InputError(f"A question is a string, not a {type(prompt).__name__}.")
    require_within(len(prompt), PROMPT_CHARACTERS, "characters", "The question")
    # A terminal in another encoding leaves bytes in the text that no tokenizer takes.
    text, listed = parse_prompt(prompt.encode(errors="replace").decode())
    if not text:
        raise InputError("A question is missing, or empty.")
    if listed and choices is not None:
        raise InputError("The question lists its options already. Give them there or as choices=, not both.")
    question = Question(
        str(number),
        IMAGE_ID,
        text,
        program=None if program is None else _checked_program(program),
        choices=listed if choices is None else _checked_choices(choices),
    )
    return check_question(question, "Your input")


def _checked_choices(choices: Sequence[str]) -> tuple[str, ...]:
    if not isinstance(choices, list | tuple) or not all(isinstance(choice, str | int) for choice in choices):
        raise InputError('choices must be a list of strings, such as ["red", "blue"].')
    texts = tuple(" ".join(str(choice).split()) for choice in choices)
    has_repeats = len({text.lower() for text in texts}) < len(texts)
    if len(texts) < 2 or not all(texts) or has_repeats:
        raise InputError("choices must have two answers or more, all different and none empty.")
    require_within(len(texts), CHOICES, "choices", "The question")
    require_within(max(map(len, texts)), QUESTION_CHARACTERS, "characters", "A choice")
    return texts


def _checked_program(program: str | Program) -> Program:
    """Returns a user's program as steps. It takes a page's arrows too, so that a program can be copied from one."""
    if isinstance(program, str):
        return parse_program(program.replace("→", "->"))
    if not isinstance(program, list | tuple) or not all(isinstance(step, Step) for step in program):
        raise InputError('program must be a text such as "select: cup -> query: color", or a record\'s program.')
    return tuple(program)
