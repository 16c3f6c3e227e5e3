"""What the wording of a question tells: its form, and which answers make sense."""

import re
from functools import cache
from itertools import groupby

from vqa_core.executor.evidence import COMPARED_TYPES
from vqa_core.geometry import SIDEWAYS
from vqa_core.language.english import LEXICON, WORDING
from vqa_core.language.options import options_in
from vqa_core.language.phrases import Phrase as Phrase
from vqa_core.language.phrases import phrases as phrases
from vqa_core.language.short_answers import YES_NO as YES_NO
from vqa_core.language.statements import as_question as as_question
from vqa_core.language.statements import is_declarative
from vqa_core.language.statements import is_statement as is_statement

SIDES = ("left", "right")
_PLACEHOLDERS = {"attribute": "Y", "relation": "near"}
_PATTERNS = WORDING.patterns
_ASKED_TYPES = {
    kind: re.compile(cue.format(asking_for=_PATTERNS["asking_for"].pattern))
    for kind, cue in WORDING.texts["asked_types"].items()
}


def outline(question: str) -> str:
    """Returns the question without what it is about. Questions that need the same program then read alike."""
    words = filter(None, map(_in_outline, phrases(question)))
    return " ".join(word for word, _ in groupby(words))


def _in_outline(phrase: Phrase) -> str:
    """Returns a phrase of the question's frame as it is, a placeholder for its content, and nothing for a filler."""
    if _PATTERNS["frame"].fullmatch(phrase.text) or phrase.text in SIDEWAYS:
        return phrase.text
    if phrase.kind in _PLACEHOLDERS:
        return _PLACEHOLDERS[phrase.kind]
    return "" if phrase.text in WORDING.lists["outline_filler"] else "X"


def _plain(question: str) -> str:
    """Returns a question in lower case, without a polite start such as "Can you tell me"."""
    text = _PATTERNS["about_the_photo"].sub("", question.lower().strip())
    request = _PATTERNS["request"].match(text)
    if not request:
        return text
    rest = text[request.end() :]
    if request[1]:
        return f"is {rest}"
    return rest if re.match(r"wh|how\b", rest) else text


def is_closed(question: str) -> bool:
    """Whether the answer is yes or no. A statement's is."""
    takes_yes_or_no = _PATTERNS["closed"].match(_plain(question)) or is_declarative(question)
    return bool(takes_yes_or_no) and not named_options(question)


def named_options(question: str) -> tuple[str, ...]:
    """Returns `wood` and `metal` for "Is it made of wood or metal?". "Is there a cat or a dog?" offers none."""
    text = _PATTERNS["no_choice"].sub("", _plain(question))
    if " or " not in text or _PATTERNS["existence"].search(text):
        return ()
    if text.startswith(("is it true that", "true or false")) or is_statement(question):
        return ()
    return options_in(text)


def asked_type(question: str) -> str | None:
    """Returns the type of attribute that an open question asks for, if any."""
    text = _plain(question)
    how = re.match(r"how (?!many\b)(\w+)", text)  # "How tall is it?"
    if how:
        adjective = "large" if how[1] == "big" else how[1]
        return next(iter(LEXICON.heads("attributes", adjective)), None)
    named = re.match(r"(?:what|which)(?: is the|'s the)? (\w+)", text)
    if named and named[1] in WORDING.lists["named_type"]:
        return named[1]
    if " same " in text:
        return None
    return next((kind for kind, cue in _ASKED_TYPES.items() if cue.search(text)), None)


def asked_category(question: str) -> str | None:
    """Returns `furniture` for "What kind of furniture is this?", and `person` for "who"."""
    text = _plain(question)
    if _PATTERNS["asking_for_a_person"].search(text):
        return "person"
    asked = _PATTERNS["asking_for_a_kind"].search(text)
    if not asked:
        return None
    for rest in (asked[1] or "", *re.findall(r"\bname of the (.+)", text)):
        found = phrases(rest)
        if found and LEXICON.lemma(found[0].text) in LEXICON.entries["categories"]:
            return LEXICON.lemma(found[0].text)
    return None


@cache
def _members(category: str) -> tuple[str, ...]:
    return tuple(sorted(name for name in LEXICON.names if category in LEXICON.categories(name)))


def allowed_answers(question: str) -> tuple[str, ...]:
    """Returns the answers that make sense, or none where the wording does not limit them."""
    options = named_options(question)
    if options:
        return options
    if is_closed(question):
        return YES_NO
    if re.search(r"\b(in common|common to)\b", question):
        return COMPARED_TYPES
    kind = asked_type(question)
    if kind == "activity":
        return ()
    if kind == "hposition":
        return SIDES
    if kind:
        return tuple(LEXICON.listed("attributes", kind))
    category = asked_category(question)
    return _members(category) if category else ()


def as_allowed(answer: str, allowed: tuple[str, ...]) -> str | None:
    """Returns the answer in the question's or the lexicon's own spelling, or None if it is not among those allowed."""
    answer = re.sub(r"^(on|in|at) (the )?(?!front\b|top\b)(?=\w)", "", answer)
    if [phrase.kind for phrase in phrases(answer)] == ["attribute", "name"] and answer not in allowed:
        answer = phrases(answer)[1].text  # "red shirt"
    for option in allowed:
        if LEXICON.spelling(option) == LEXICON.spelling(answer):
            return option
    return LEXICON.spelling(answer) if not allowed or LEXICON.lemma(answer) in allowed else None


def fits_question(answer: str, question: str) -> bool:
    """Whether an answer has the form that the question asks for: yes or no, one of its options, or neither."""
    if is_closed(question) or named_options(question):
        return as_allowed(answer, allowed_answers(question)) is not None
    return answer not in YES_NO or not _PATTERNS["question_word"].search(question.lower())
