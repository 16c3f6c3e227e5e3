"""Parts a prompt into its question and its choices, and drops what only tells a model how to reply."""

import re
import tomllib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase
from typing import NamedTuple

_WORDS = tomllib.loads(Path(__file__).with_name("instructions.toml").read_text(encoding="utf-8"))


def _any_of(name: str) -> str:
    """Returns a pattern for the entries of one list in `instructions.toml`, as whole words in any letter case."""
    return rf"\b(?i:{'|'.join(_WORDS[name])})(?!\w)"


_ABOUT_THE_REPLY = re.compile(_any_of("about_the_reply"))
_MAY_BE_ABOUT_THE_REPLY = re.compile(_any_of("may_be_about_the_reply"))
_ORDER = re.compile(_any_of("orders"))
_ADDRESSING = re.compile(_any_of("addressing"))
_REQUEST = re.compile(_any_of("requests"))
_QUESTION_START = re.compile(_any_of("question_starts"))
_DESCRIPTION_START = re.compile(_any_of("description_starts"))
_LABEL = re.compile(rf"^(?:{_any_of('labels')} ?: ?)+")
_OPTION_LABEL = re.compile(rf"(?:^|(?<=[.?!\n(])) ?{_any_of('option_labels')} ?(?::|$)\s*")
_ENDS_IN_ABBREVIATION = re.compile(rf"{_any_of('abbreviations')}\.$")

_PHOTO_TOKEN = re.compile(r"<img>[^<]*</img>|<\|?/?(?:image|img)[ _]?\d*\|?>", re.IGNORECASE)
_SENTENCE_BREAK = re.compile(r"(?<=[.?!]) |(?<=\?)(?=[A-Z(\[])|(?<=\N{FULLWIDTH QUESTION MARK})")
_ASIDE = re.compile(r" ?[(\[][^()\[\]]*[)\]]")
_TRAILING_REQUEST = re.compile(
    r"(?i)(?:,| -) (?:please )?(?:yes or no|true or false|(?:answer|reply|respond) [^?]*)\W*$"
)
_RUN_ON_INSTRUCTION = re.compile(r" (?=(?:Answer|Please|Reply|Respond)\b)")
_MARKER_STYLES = (r"\({}\) ?", r"\[{}\] ?", r"{}\) ?", r"{}\.(?: |(?=[^\W\d]{{2}}))", r"{} ?: ?", r"{} - ")
_MARKER_SERIES = (ascii_uppercase, ascii_lowercase, "123456789")


class Asked(NamedTuple):
    """A bare question with its options. `choices` are in the order written, and empty where the text lists none."""

    question: str
    choices: tuple[str, ...] = ()


def parse_prompt(text: str) -> Asked:
    """Returns the bare question, on one line, and the options that the text lists.

    "Is it red?\\nAnswer in one word." gives "Is it red?". "What is it? A. pizza B. soup" gives "What is it?" with two
    choices. A plain question or statement is returned as it is.
    """
    lines = (" ".join(line.split()) for line in _PHOTO_TOKEN.sub(" ", text).splitlines())
    text = "\n".join(line for line in lines if line)
    asked = _with_marked_options(text) or _with_listed_options(text) or Asked(text)
    return Asked(_without_instructions(asked.question), asked.choices)


def _with_marked_options(text: str) -> Asked | None:
    """Reads options marked as `A.`, `(a)` or `1)`. Of several such runs, the last is the list of options."""
    runs = sorted(_marker_runs(text), key=lambda markers: markers[0].start(), reverse=True)
    for markers in runs:
        before = text[: markers[0].start()]
        rest = text[markers[-1].end() :]
        has_own_line = text[markers[-1].start() - 1] == "\n"
        last, after = _cut_last_option(rest, has_own_line)
        written = [text[marker.end() : following.start()] for marker, following in pairwise(markers)]
        choices = tuple(_tidy_option(option) for option in [*written, last])
        if not all(choices) or any("?" in choice for choice in choices):
            continue
        is_set_apart = not before or before.rstrip(" ").endswith(("?", ".", ":", "\n"))
        if not is_set_apart and written[-1].endswith(" or "):  # "Is it (a) red or (b) blue?"
            return Asked(f"{before}{''.join(written)}{last}\n{after}", choices)
        if is_set_apart or markers[0][0].startswith("A"):
            return Asked(f"{_without_final_option_label(before)}\n{after}", choices)
    return None


def _marker_runs(text: str) -> Iterator[list[re.Match[str]]]:
    """Yields each run of two markers or more that are in one style and count up from the first letter or from 1."""
    for first in re.finditer(r"(?<![^\s?:])[(\[]?([Aa]|1(?!\W\d))(?= ?[.):\]-])", text):
        series = next(series for series in _MARKER_SERIES if series[0] == first[1])
        for style in _MARKER_STYLES:
            opening = re.compile(style.format(series[0])).match(text, first.start())
            if not opening:
                continue
            markers = [opening]
            for symbol in series[1:]:
                marker = re.compile(r"(?<=[\s,;])" + style.format(symbol)).search(text, markers[-1].end())
                if not marker:
                    break
                markers.append(marker)
            if len(markers) > 1:
                yield markers


def _cut_last_option(text: str, has_own_line: bool = False) -> tuple[str, str]:
    """Returns the last option and what follows it. It fills a line of its own, or ends with its sentence."""
    line, _, later_lines = _RUN_ON_INSTRUCTION.sub("\n", text, count=1).partition("\n")
    if has_own_line:
        return line, later_lines
    option, *rest = _sentences(line) or [""]
    return option, "\n".join([*rest, later_lines])


def _tidy_option(option: str) -> str:
    option = re.sub(r",? or $", "", option)
    return " ".join(option.split()).rstrip(",;.?").strip()


def _without_final_option_label(text: str) -> str:
    """Returns the text without an "Options:" or the like at its end."""
    text = text.rstrip()
    for label in _OPTION_LABEL.finditer(text):
        if label.end() == len(text):
            return text[: label.start()]
    return text


def _with_listed_options(text: str) -> Asked | None:
    """Reads unmarked options: those after a label such as `Options:`, or a list of bullets."""
    bullets = re.search(r"(?:\n[-*•] .+){2,}", text)
    if bullets:
        choices = tuple(_tidy_option(line[2:]) for line in bullets[0].strip().splitlines())
        return Asked(_without_final_option_label(text[: bullets.start()]) + text[bullets.end() :], choices)
    label = _OPTION_LABEL.search(text)
    if not label:
        return None
    listed, after = _cut_last_option(text[label.end() :])
    parts = re.split(r",? or |[,;|]| / ", listed.rstrip(".)"))
    choices = tuple(part.strip(" []'\"") for part in parts)
    if len(choices) < 2 or not all(choices):
        return None
    return Asked(f"{text[: label.start()].rstrip('( ')}\n{after}", choices)


def _sentences(text: str) -> list[str]:
    """Splits at the ends of sentences and of lines. A line that goes on in lower case was only wrapped."""
    sentences: list[str] = []
    for line in text.splitlines():
        for piece in filter(None, _SENTENCE_BREAK.split(line.strip())):
            previous = sentences[-1] if sentences else ""
            is_wrapped = previous[-1:].isalnum() and piece[0].islower() and not _ABOUT_THE_REPLY.match(piece)
            if is_wrapped or _ENDS_IN_ABBREVIATION.search(previous):
                sentences[-1] = f"{previous} {piece}"
            else:
                sentences.append(piece)
    return sentences


def _without_instructions(text: str) -> str:
    """Keeps the question, and the sentences around it that are about the photo."""
    cleaned = (_without_instructing_clauses(_LABEL.sub("", sentence)) for sentence in _sentences(text))
    sentences = [sentence for sentence in cleaned if sentence]
    questions = [place for place, sentence in enumerate(sentences) if _is_question(sentence)]
    if not questions:
        return " ".join(_statement_among(sentences))
    end = questions[-1] + 1
    kept = [sentence for sentence in sentences[:end] if _is_question(sentence) or not _is_instruction(sentence)]
    kept += [sentence for sentence in sentences[end:] if _adds_to_the_question(sentence)]
    return " ".join(kept)


def _statement_among(sentences: list[str]) -> list[str]:
    """Returns what a text without a question asks: a statement to judge, or an order such as "Name the color"."""
    plain = [each for each in sentences if not _ABOUT_THE_REPLY.search(each) and not _REQUEST.match(each)]
    if not plain:
        return sentences[:1]
    return [plain[0], *(sentence for sentence in plain[1:] if not _is_instruction(sentence))]


def _without_instructing_clauses(sentence: str) -> str:
    """Drops "In one word, ...", "True or false: ...", "... (yes or no)" and "..., yes or no?"."""
    for aside in _ASIDE.findall(sentence):
        if _speaks_of_the_reply(aside):
            sentence = sentence.replace(aside, "")
    opening = re.match(r"(.+?): (.+)", sentence) or re.match(r"(.+?)(?:,| -) (.+\?)$", sentence)
    is_asking = _QUESTION_START.match(sentence) and not _REQUEST.match(sentence)
    if opening and not is_asking and _ABOUT_THE_REPLY.search(opening[1]):
        is_statement_to_judge = re.search(r"(?i)true|statement|claim|yes", opening[1])
        if _is_question(opening[2]) or is_statement_to_judge:
            sentence = opening[2]
    if _is_question(sentence):
        sentence = _TRAILING_REQUEST.sub("?", sentence)
    return sentence.strip()


def _is_question(sentence: str) -> bool:
    """Whether a sentence asks something, other than for a form of reply."""
    if _REQUEST.match(sentence):
        return False
    if sentence.endswith(("?", "\N{FULLWIDTH QUESTION MARK}")):
        return True
    return bool(_QUESTION_START.match(sentence)) and not _ABOUT_THE_REPLY.search(sentence)


def _speaks_of_the_reply(text: str) -> bool:
    return bool(_ABOUT_THE_REPLY.search(text) or _MAY_BE_ABOUT_THE_REPLY.search(text))


def _is_instruction(sentence: str) -> bool:
    """Whether a sentence before the question, or after a statement, only tells how to reply. In doubt it does not."""
    if _DESCRIPTION_START.match(sentence):
        return bool(_ABOUT_THE_REPLY.search(sentence))
    return _speaks_of_the_reply(sentence) or bool(_REQUEST.match(sentence) or _ORDER.match(sentence))


def _adds_to_the_question(sentence: str) -> bool:
    """Whether a sentence after the question describes the photo, or offers alternatives as "Red or blue." does.

    Any other sentence there is an instruction, whatever its wording.
    """
    if _speaks_of_the_reply(sentence) or _ADDRESSING.search(sentence):
        return False
    return bool(_DESCRIPTION_START.match(sentence) or re.fullmatch(r"(?:[\w-]+,? ){1,3}or [\w-]+\.?", sentence))
