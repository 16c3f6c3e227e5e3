"""What the wording of a question tells: its form, and which answers make sense."""

import re
from functools import cache
from itertools import groupby

from vqa_core.executor.evidence import COMPARED_TYPES
from vqa_core.geometry import SIDEWAYS
from vqa_core.language.english import LEXICON
from vqa_core.language.options import options_in
from vqa_core.language.phrases import Phrase as Phrase
from vqa_core.language.phrases import phrases as phrases
from vqa_core.language.statements import as_question as as_question
from vqa_core.language.statements import is_declarative
from vqa_core.language.statements import is_statement as is_statement

YES_NO, SIDES = ("yes", "no"), ("left", "right")
_FILLERS = frozenset({"a", "an", "the", "to", "on", "in", "at", "of", "made", "is", "it", "any", "maybe"})
_FRAME = re.compile(
    r"what|which|whom?|where|why|how|many|is|are|do|does|there|you|see|any|either|or|both|and|not|same|different"
    r"|colou?r|material|shape|made( of)?|makes|kind|type|name|side|part|top|bottom|left|right|look|doing|of|on"
    r"|image|images|photo|picture|one|each|least|most|more|exactly|total|none|other|think|appear|seem|to|be"
)
_BLANKS = {"attribute": "Y", "relation": "near"}
_EXISTENCE = re.compile(r"^(is|are)(n'?t)? there\b|^(do|can) (you|u) see\b|\beither\b|\bany\b")
_CLOSED = re.compile(
    r"^(is|are|was|were|do|does|did|has|have|can|should|(will|would|could)(?! you))(n'?t)?\b|^true or false\b"
)
_ABOUT_THE_PHOTO = re.compile(r"^(in|from|looking at|based on) (the|this) (image|picture|photo|photograph|scene)\b,? *")
_REQUEST = re.compile(
    r"^(?:please |(?:can|could|would|do) you (?:please )?)?(?:tell(?: me)?|say|know|see|guess) (?:(if|whether) )?"
)
_NO_CHOICE = re.compile(r"\bor (more|fewer|less|not|so)\b")
_ASKS_FOR = r"\b(what|which)(?: is|'s| are| was)?(?: the| its| their)?(?: (?:kind|type|sort) of)?(?: \w+'s| main)? "
_ASKED_TYPES = {
    "color": rf"{_ASKS_FOR}colou?rs?\b",
    "material": rf"{_ASKS_FOR}materials?\b|\bmade (out )?of\W*$|\bmakes up\b",
    "shape": rf"{_ASKS_FOR}shapes?\b",
    "activity": r"\bdoing\b",
    "weather": r"\bweather\b",
    "hposition": r"\b(which|what) (side\b|part (is|are|of (the|this) (photo|image|picture))\w*\b)",
}
_NAMED_TYPES = ("size", "height", "length", "width", "pattern", "tone", "gender", "age")


def outline(question: str) -> str:
    """The question without what it is about. Questions that need the same program then read alike."""
    words = [
        text if _FRAME.fullmatch(text) or text in SIDEWAYS else _BLANKS.get(kind, "" if text in _FILLERS else "X")
        for text, kind in phrases(question)
    ]
    return " ".join(word for word, _ in groupby(filter(None, words)))


def _plain(question: str) -> str:
    """In lower case, and without a polite start: "Can you tell me what color it is?" asks for a colour."""
    text = _ABOUT_THE_PHOTO.sub("", question.lower().strip())
    request = _REQUEST.match(text)
    if request and request[1]:
        return f"is {text[request.end() :]}"
    return text[request.end() :] if request and re.match(r"wh|how\b", text[request.end() :]) else text


def is_closed(question: str) -> bool:
    """Whether the answer is yes or no. A statement's is."""
    takes_yes_or_no = _CLOSED.match(_plain(question)) or is_declarative(question)
    return bool(takes_yes_or_no) and not named_options(question)


def named_options(question: str) -> tuple[str, ...]:
    """`wood` and `metal` in "Is it made of wood or metal?". Asking whether there is one or the other offers none."""
    text = _NO_CHOICE.sub("", _plain(question))
    if " or " not in text or _EXISTENCE.search(text):
        return ()
    if text.startswith(("is it true that", "true or false")) or is_statement(question):
        return ()
    return options_in(text)


def asked_type(question: str) -> str | None:
    """The type of attribute that an open question asks for."""
    text = _plain(question)
    if how := re.match(r"how (?!many\b)(\w+)", text):  # "How tall is it?"
        return next(iter(LEXICON.heads("attributes", {"big": "large"}.get(how[1], how[1]))), None)
    named = re.match(r"(?:what|which)(?: is the|'s the)? (\w+)", text)
    cued = (kind for kind, cue in _ASKED_TYPES.items() if re.search(cue, text) and " same " not in text)
    return named[1] if named and named[1] in _NAMED_TYPES else next(cued, None)


def asked_category(question: str) -> str | None:
    """`furniture` in "What kind of furniture is this?", and `person` for "who"."""
    text = _plain(question)
    if re.search(r"^who\b|\bwhom\b", text):
        return "person"
    asked = re.search(r"\b(?:what|which) (?:(?:kind|type|sort|piece|item)s? of )?(.+)|\bname of the (.+)", text)
    for rest in (asked.group(1), *re.findall(r"\bname of the (.+)", text)) if asked else ():
        if rest and (found := phrases(rest)) and LEXICON.lemma(found[0].text) in LEXICON.entries["categories"]:
            return LEXICON.lemma(found[0].text)
    return None


@cache
def _members(category: str) -> tuple[str, ...]:
    return tuple(sorted(name for name in LEXICON.names if category in LEXICON.categories(name)))


def allowed_answers(question: str) -> tuple[str, ...]:
    """The answers that make sense, where the wording limits them."""
    if options := named_options(question):
        return options
    if is_closed(question):
        return YES_NO
    if re.search(r"\b(in common|common to)\b", question):
        return COMPARED_TYPES
    if (kind := asked_type(question)) not in (None, "activity"):
        return SIDES if kind == "hposition" else tuple(LEXICON.listed("attributes", kind or ""))
    category = None if kind else asked_category(question)
    return _members(category) if category else ()


def as_allowed(answer: str, allowed: tuple[str, ...]) -> str | None:
    """The answer in the question's or the lexicon's own spelling, or None if it is not among those allowed."""
    answer = re.sub(r"^(on|in|at) (the )?(?!front\b|top\b)(?=\w)", "", answer)
    if [phrase.kind for phrase in phrases(answer)] == ["attribute", "name"] and answer not in allowed:
        answer = phrases(answer)[1].text  # "red shirt"
    for option in allowed:
        if LEXICON.spelling(option) == LEXICON.spelling(answer):
            return option
    return LEXICON.spelling(answer) if not allowed or LEXICON.lemma(answer) in allowed else None


def fits_question(answer: str, question: str) -> bool:
    """By its form alone: yes or no, one of the options, or neither of those."""
    if is_closed(question) or named_options(question):
        return as_allowed(answer, allowed_answers(question)) is not None
    return answer not in YES_NO or not re.search(r"\b(wh(at|ich|o|om|ere)|how)\b", question.lower())
