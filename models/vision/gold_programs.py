"""GQA programs for the simple questions and phrases that generated code puts to the gold scene graph."""

from itertools import pairwise
from typing import NamedTuple

from vqa_core.language.wording import LEXICON, Phrase, asked_type, is_closed, named_options, phrases
from vqa_core.program import Program, Step

ANYTHING = "_"
"""GQA's name for an object of any kind."""
_NOT_THINGS = ("photo", "picture", "image", "photograph", "scene", "side", "part", "this", "it")
_POSITION_TYPES = {"left": "hposition", "top": "vposition"}
_EXISTS = Step("exist", "?")
_NAME = Step("query", "name")


class _Thing(NamedTuple):
    name: str
    attributes: list[str]

    def filters(self) -> list[Step]:
        """Returns a step for each attribute, as `filter color: red`. A negated one is written `not(red)`."""
        steps = []
        for value in self.attributes:
            kind = _attribute_type(value.removeprefix("not(").rstrip(")"))
            steps.append(Step(f"filter {kind}".strip(), value))
        return steps


type _Outline = list[_Thing | str]
"""The things and the relations that a text names, in order."""


def read_question(question: str) -> Program:
    """Returns the program of a simple question: about one thing, which attributes and relations may single out."""
    text = question.lower()
    options = named_options(question)
    words = [phrase for phrase in phrases(text) if phrase.text not in options]
    outline = _outline(words)
    if options:
        kind = _POSITION_TYPES.get(options[0]) or _attribute_type(options[0]) or "name"
        return (*_selection(outline), Step(f"choose {kind}", "|".join(sorted(options))))
    if is_closed(text):
        return _yes_or_no_program(text, words, outline)

    asked = asked_type(text)
    if asked == "weather":
        return (Step("select", "scene"), Step("query", asked))
    if asked:
        return (*_selection(outline), Step("query", asked))
    if text.startswith("who"):
        named = [part for part in outline if isinstance(part, str) or part.name != ANYTHING]
        outline = [_Thing("person", []), *named]
    if outline and isinstance(outline[-1], str) and words[-1].kind == "relation":  # "What is the man holding?"
        return (*_selection(outline[:-1]), Step("relate", f"{ANYTHING},{outline[-1]},o"), _NAME)
    return (*_selection(outline), _NAME)


def phrase_program(text: str) -> Program:
    """Returns a program that selects what the text describes, and asks whether that exists.

    A single word that the lexicon lacks is taken for a name.
    """
    unknown_kind = "" if " " in text else "name"
    words = [word if word.kind else Phrase(word.text, unknown_kind) for word in phrases(text)]
    return (*_selection(_outline(words)), _EXISTS)


def _yes_or_no_program(text: str, words: list[Phrase], outline: _Outline) -> Program:
    """Returns a program that asks whether the thing exists as described, or either or both of two things."""
    joint = next((word for word in ("or", "and") if f" {word} " in text), None)
    starts_with_two_things = len(outline) > 1 and all(isinstance(part, _Thing) for part in outline[:2])
    if joint and starts_with_two_things:
        return (*_selection(outline[:1]), _EXISTS, *_selection(outline[1:]), _EXISTS, Step(joint))
    sides = [Step("filter hposition", word.text) for word in words if word.text in ("left", "right")]
    return (*_selection(outline), *sides, _EXISTS)


def _outline(words: list[Phrase]) -> _Outline:
    """Returns the things and relations that the words name.

    An attribute goes with the thing that it precedes, or else with the one before it.
    """
    outline: _Outline = []
    attributes: list[str] = []
    edge = Phrase("", "")
    for before, (text, kind) in pairwise([edge, *words, edge]):
        is_material = kind == "name" and before.text == "of" and LEXICON.heads("attributes", text)  # "made of glass"
        if kind == "attribute" or is_material:
            attributes.append(f"not({text})" if before.text == "not" else LEXICON.spelling(text))
        elif kind == "name" and text not in _NOT_THINGS:
            last = outline[-1] if outline else None
            if before.kind == "name" and isinstance(last, _Thing):  # in "glass table", the last name is the thing
                outline.pop()
                if LEXICON.heads("attributes", last.name):
                    attributes.append(last.name)
            outline.append(_Thing(text, attributes))
            attributes = []
        elif text != "and":
            things = [part for part in outline if isinstance(part, _Thing)]
            if attributes and things:
                things[-1].attributes.extend(attributes)
                attributes = []
            follows_relation = bool(outline) and isinstance(outline[-1], str)
            if kind == "relation" and text != "of" and not follows_relation:
                outline.append(text)
    return [_Thing(ANYTHING, attributes), *outline] if attributes else outline


def _selection(outline: _Outline) -> list[Step]:
    """Returns the steps that find the first thing, by its attributes and by its relation to the next."""
    match outline:
        case [_Thing() as thing, str(relation), _Thing(), *_]:
            return [*_selection(outline[2:]), Step("relate", f"{thing.name},{relation},s"), *thing.filters()]
        case [_Thing() as thing, *_]:
            return [Step("select", thing.name), *thing.filters()]
        case [str(), _Thing(), *_]:
            return _selection([_Thing(ANYTHING, []), *outline])
    return [Step("select", ANYTHING)]


def _attribute_type(value: str) -> str:
    """Returns the type of an attribute, as `color` for `red`, or an empty string if the lexicon lacks it."""
    return next(iter(LEXICON.heads("attributes", value)), "")
