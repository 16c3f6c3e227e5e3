"""Puts a trace's steps into English. Stored traces keep the notation, so this is done when they are shown."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from vqa_core.executor.run import MAX_SHOWN
from vqa_core.language.grammar import DETERMINERS, Type, UnknownOperationError, signature_of
from vqa_core.language.word_file import WordFile
from vqa_core.program import Program, Step
from vqa_core.record import Mark, TraceStep

SURE = 0.5
"""A box with less weight than this is a guess."""
_PHRASES = WordFile(Path(__file__).with_name("step_wording.toml")).texts
_CHECK = "Check that"
_CALL = re.compile(r"(\w+)\((['\"])(.*)\2\)", re.DOTALL)
_SCORED = re.compile(r"(.+?) \((\d\.\d\d)\)(?:, from .*)?", re.DOTALL)


class Wording(NamedTuple):
    """A step in English. `yields_objects` is true of a program's step whose result is its boxes."""

    action: str
    result: str
    yields_objects: bool = False

    def __str__(self) -> str:
        if self.action.endswith(("?", '?"')):
            return f"{self.action} {_capitalised(self.result)}"
        return f"{self.action}: {self.result}"


class _Subject(NamedTuple):
    """What a branch of a program is about. It has a `determiner` once the program has settled which are meant."""

    name: str = "thing"
    determiner: str = ""

    def with_article(self) -> str:
        if self.determiner:
            article = "the" if self.determiner == "the" else "each"
        else:
            article = "an" if self.name[0] in "aeiou" else "a"
        return f"{article} {self.name}"


def in_english(trace: Sequence[TraceStep], program: Program | None = None) -> list[Wording]:
    """Returns a wording for each step of a trace.

    Steps that are not those of `program` are in English already, or are calls to the vision API.
    """
    steps = {str(step): step for step in program or ()}
    subjects = [_Subject(), _Subject()]
    wordings = []
    for traced in trace:
        step = steps.get(traced.action)
        if step is None:
            wordings.append(Wording(_other_action(traced.action), _scored(traced.result)))
            continue
        try:
            output = signature_of(step).output
        except UnknownOperationError:  # a user's own, which goes from objects to objects
            action = f"Apply '{step.operation.replace('_', ' ')}'"
            wordings.append(Wording(action, _found(traced.marks, subjects[-1].name), yields_objects=True))
            continue
        if output is Type.OBJECTS:
            action = _selecting(step, *subjects[-2:])
            subjects = _after(step, subjects)
            result = _settled(traced.marks) if step.family == "the" else _found(traced.marks, subjects[-1].name)
            if action.startswith(_CHECK) and not traced.marks:
                result = "not borne out"
            wordings.append(Wording(action, result, yields_objects=True))
        else:
            wordings.append(Wording(_asking(step, *subjects[-2:]), _scored(traced.result)))
    return wordings


def _after(step: Step, subjects: list[_Subject]) -> list[_Subject]:
    """Returns what each branch is about after a step that yields objects."""
    named = _Subject(_noun(step.name))
    if step.family == "select":
        return [*subjects, named]
    if step.family == "relate":
        return [*subjects[:-1], named]
    if step.operation == "filter rel":
        return subjects[:-1]
    if step.family in (*DETERMINERS, "pick"):
        determiner = "the" if step.family == "pick" else step.family
        return [*subjects[:-1], _Subject(subjects[-1].name, determiner)]
    return subjects


def _selecting(step: Step, earlier: _Subject, latest: _Subject) -> str:
    """Words a step that yields objects. `earlier` and `latest` are what the last two branches are about."""
    match step.family:
        case "select":
            return "Look at the whole scene" if step.argument == "scene" else f"Find the {_noun(step.argument)}"
        case "the":
            return f"Settle on the {latest.name}"
        case "all":
            return f"Take every {latest.name}"
        case "both":
            return "Take both of them"
        case "pick":
            return f"Pick the {step.argument}"
        case "relate":
            return _relating(step)
        case "filter" if step.qualifier == "rel":
            return _linking(step, earlier, latest)
    if latest.determiner:
        return f"{_CHECK} {latest.with_article()} is {_attribute(step)}"
    return f"Keep those that are {_attribute(step)}"


def _relating(step: Step) -> str:
    """Words a `relate`."""
    name, relation, role = step.argument.split(",")
    if relation.startswith("same "):
        return f"Find the {_noun(name)} of the {relation} as it"
    if role == "o":
        sought = "what" if name == "_" else f"the {name} that"
        return f"Find {sought} it is {_relation(relation)}"
    sought = "what is" if name == "_" else f"the {name}"
    return f"Find {sought} {_relation(relation)} it"


def _linking(step: Step, subject: _Subject, other: _Subject) -> str:
    """Words a `filter rel`, which narrows `subject` by its relation with `other`."""
    relation = _relation(step.relation)
    if step.argument.startswith("not("):
        relation = f"not {relation}"
    is_object = step.argument.endswith(",o")
    if subject.determiner:
        first, second = (other, subject) if is_object else (subject, other)
        return f"{_CHECK} {first.with_article()} is {relation} {second.with_article()}"
    if is_object:
        return f"Keep each {subject.name} that {other.with_article()} is {relation}"
    return f"Keep each {subject.name} that is {relation} {other.with_article()}"


def _asking(step: Step, earlier: _Subject, latest: _Subject) -> str:
    """Words a step that yields a truth, a number or an answer."""
    pair = f"the {earlier.name} and the {latest.name}"
    match step.family:
        case "verify" | "choose" if step.qualifier == "rel":
            name, relations, role = step.argument.split(",")
            either = " or ".join(map(_relation, relations.split("|")))
            return f"Is it {either} the {_noun(name)}?" if role == "o" else f"Is the {_noun(name)} {either} it?"
        case "verify":
            return f"Is it {_attribute(step)}?"
        case "choose" if step.has_argument:
            options = (_attribute(Step(step.operation, option)) for option in step.argument.split("|"))
            return f"Is it {' or '.join(options)}?"
        case "choose":
            return f"Which is {step.qualifier}, the {earlier.name} or the {latest.name}?"
        case "query":
            return _PHRASES["queries"].get(step.argument, f"What is its {_kind(step.argument)}?")
        case "same" | "different":
            how = "the same" if step.family == "same" else "a different"
            if step.has_argument:
                return f"Are they of {how} {_kind(step.argument)}?"
            return f"Are {pair} of {how} {_kind(step.qualifier)}?"
        case "common":
            return f"What do {pair} have in common?"
        case "compare" if step.has_argument:
            return f"Is that {step.qualifier} {step.argument}?"
        case "compare":
            return f"Is the first count {step.qualifier} the second?"
    return _PHRASES["operations"][step.family]


def _other_action(action: str) -> str:
    """Words a call to the vision API. Any other action is in English already."""
    call = _CALL.fullmatch(action)
    if call is None:
        return action if re.match(r"\w+\(", action) else _capitalised(action)
    function, _, argument = call.groups()
    if function == "crop":
        region = _PHRASES["crops"].get(argument, f"to what is {argument} the box")
        return f"Crop {region}"
    return _PHRASES["calls"][function].format(argument) if function in _PHRASES["calls"] else action


def _found(marks: Sequence[Mark], sought: str) -> str:
    """Says how many boxes a step has, and how sure each is."""
    sure = [mark for mark in marks if mark.weight >= SURE]
    guesses = len(marks) - len(sure)
    if not marks:
        return "nothing found"
    if not sure:
        text = f"no sure match; the best guess is {_named(marks[:1])}"
    elif any(mark.label != sought for mark in sure):
        text = f"{len(sure)} found: {_named(sure)}"
    elif any(mark.weight < 1 for mark in sure):
        weights = ", ".join(f"{mark.weight:.2f}" for mark in sure)
        text = f"{len(sure)} found, {weights}"
    else:
        text = f"{len(sure)} found"
    if sure and guesses:
        text += f"; {guesses} less sure"
    if len(marks) >= MAX_SHOWN:
        text += f" (the list is cut at the best {MAX_SHOWN}; there may be more)"
    return text


def _settled(marks: Sequence[Mark]) -> str:
    """Words the result of `the`, whose weights are the chances that each box is the one meant."""
    if not marks:
        return "not settled"
    if marks[0].weight >= 1:
        return "the only match"
    others = f", ahead of {len(marks) - 1} more" if len(marks) > 1 else ""
    return f"the best match, {marks[0].weight:.2f}{others}"


def _named(marks: Sequence[Mark]) -> str:
    """Lists the boxes' labels, each with its weight if that is under 1."""
    named = (mark.label if mark.weight >= 1 else f"{mark.label} {mark.weight:.2f}" for mark in marks)
    return ", ".join(named)


def _scored(result: str) -> str:
    """Turns `yes (0.95)` into `yes, 0.95`."""
    scored = _SCORED.fullmatch(result)
    return f"{scored[1]}, {scored[2]}" if scored else result


def _attribute(step: Step) -> str:
    """Words the value that a step tests: `not red`, or `on the left`."""
    value = step.value
    if step.qualifier.endswith("position"):
        value = _PHRASES["sides"].get(value, f"in the {value}")
    return f"not {value}" if step.is_negated else value


def _noun(name: str) -> str:
    return "thing" if name in ("", "_", "this") else name


def _relation(relation: str) -> str:
    return _PHRASES["relations"].get(relation, relation)


def _kind(name: str) -> str:
    """Turns `sportActivity` into `sport activity`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower() or "kind"


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
