"""`ask.py`: answers the questions on its command line, or else one after another as they are typed."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from os.path import isfile  # unlike Path.is_file, it takes a text of any length
from pathlib import Path

from compvqa.api.answer import Answer, page_of
from compvqa.api.ask_settings import ask_settings
from compvqa.api.asking import question_of
from compvqa.api.loaded_method import LoadedMethod
from compvqa.api.photos import PhotoFiles
from compvqa.config.overrides import take_config_dir, with_config_dir
from compvqa.machine.signals import Stopped
from compvqa.report.destination import require_replaceable, write_page
from vqa_core.errors import InputError, printable
from vqa_core.io.photos import is_photo

NOTATION = "--notation"
_OPTION = re.compile(r"[+~]*[\w.]+=.*[^?]")
_LAST_WORDS = ("quit", "exit")


def ask_command(arguments: Sequence[str]) -> None:
    """Prints the answers, and writes their page. It takes one photo or two, then questions, with options anywhere."""
    notation = NOTATION in arguments
    config_dir, arguments = take_config_dir([text for text in arguments if text != NOTATION])
    options = [text for text in arguments if _OPTION.fullmatch(text) and not isfile(text)]
    photos, texts = _photos_and_questions([text for text in arguments if text not in options])
    settings = ask_settings(with_config_dir(options, config_dir), len(photos))
    if not photos:
        raise InputError('Give a photo and a question: python ask.py PHOTO "Is the cup red?"')
    files = PhotoFiles(photos)
    questions = [question_of(number, text) for number, text in enumerate(texts, 1)]
    out = settings.out or settings.runs / f"{datetime.now():%Y%m%d-%H%M%S}-ask"
    page = out if out.suffix.lower() == ".html" else out / "report.html"
    require_replaceable(page)

    method = LoadedMethod(settings)
    if questions:
        answers = method.answer(files, questions)
        print("\n\n".join(answer.text(notation) for answer in answers))
        write_page(page, page_of(answers))
    else:
        answers = _converse(method, files, page, notation)
    if answers:
        print(f"Page: {page}")


def _photos_and_questions(words: list[str]) -> tuple[list[str], list[str]]:
    """Splits the arguments that are not options. The first is a photo, and so is the second if it looks like one."""
    has_two_photos = len(words) > 1 and (isfile(words[1]) or is_photo(words[1]))
    count = 2 if has_two_photos else 1
    return words[:count], words[count:]


def _converse(method: LoadedMethod, files: PhotoFiles, page: Path, notation: bool) -> list[Answer]:
    """Answers each line of the input. The page is written anew after each answer."""
    answers: list[Answer] = []
    method.look_at(files)
    for text in _typed_lines():
        try:
            question = question_of(len(answers) + 1, text)
        except InputError as error:
            print(printable(f"Error: {error}"), file=sys.stderr)
            continue
        answers += method.answer(files, [question])
        print(answers[-1].text(notation), end="\n\n", flush=True)
        write_page(page, page_of(answers))
    return answers


def _typed_lines() -> Iterator[str]:
    """Yields the lines that are not empty, until the input ends, Ctrl-C is pressed at the prompt, or one says so."""
    is_terminal = sys.stdin.isatty()
    if is_terminal:
        with suppress(ImportError):
            import_module("readline")  # which gives `input` its editing keys and history
        print("Ask one question after another. To end, type quit or press Ctrl-D.")
    while True:
        try:
            text = input("> " if is_terminal else "").strip()
        except (EOFError, Stopped) as end:
            if isinstance(end, Stopped) and not is_terminal:
                raise
            if is_terminal:
                print()
            return
        if text.lower() in _LAST_WORDS:
            return
        if text:
            yield text
