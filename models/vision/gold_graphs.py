"""A back end that answers from the gold scene graph, to tell wrong code from wrong perception."""

from dataclasses import replace
from typing import NamedTuple

from models.batching import Batched, done
from models.vision.base import Detection, Prediction
from models.vision.images import Crop
from vqa_core.executor import Executor
from vqa_core.geometry import area
from vqa_core.language.wording import LEXICON, Phrase, asked_type, is_closed, named_options, phrases
from vqa_core.program import Program, Step
from vqa_core.record import Usage
from vqa_core.scene import Scene

UNKNOWN = "unknown"
_NOT_THINGS = ("photo", "picture", "image", "photograph", "scene", "side", "part", "this", "it")


class _Thing(NamedTuple):
    name: str
    attributes: list[str]

    def filters(self) -> list[Step]:
        kinds = (
            next(iter(LEXICON.heads("attributes", value.removeprefix("not(").rstrip(")"))), "")
            for value in self.attributes
        )
        return [Step(f"filter {kind}".strip(), value) for kind, value in zip(kinds, self.attributes, strict=True)]


def _outline(words: list[Phrase]) -> list[_Thing | str]:
    """The things and relations that a question names, in order. An attribute goes with the thing that it precedes,
    or else with the one before it."""
    parts: list[_Thing | str] = []
    waiting: list[str] = []
    for before, (text, kind) in zip([Phrase("", ""), *words], [*words, Phrase("", "")], strict=True):
        if kind == "attribute" or (kind == "name" and LEXICON.heads("attributes", text) and before.text == "of"):
            waiting.append(f"not({text})" if before.text == "not" else LEXICON.spelling(text))
        elif kind == "name" and text not in _NOT_THINGS:
            modifier = [thing.name for thing in parts[-1:] if before.kind == "name" and isinstance(thing, _Thing)]
            parts[len(parts) - len(modifier) :] = [
                _Thing(text, waiting + [m for m in modifier if LEXICON.heads("attributes", m)])
            ]
            waiting = []
        elif text != "and":
            things = [part for part in parts if isinstance(part, _Thing)]
            if waiting and things:
                things[-1].attributes.extend(waiting)
                waiting = []
            if kind == "relation" and text != "of" and not (parts and isinstance(parts[-1], str)):
                parts.append(text)
    return [_Thing("_", waiting), *parts] if waiting else parts


def _selection(parts: list[_Thing | str]) -> list[Step]:
    """Steps that find the first thing, by its attributes and by its relation to the next."""
    match parts:
        case [_Thing() as thing, str(relation), _Thing(), *_]:
            return [*_selection(parts[2:]), Step("relate", f"{thing.name},{relation},s"), *thing.filters()]
        case [_Thing() as thing, *_]:
            return [Step("select", thing.name), *thing.filters()]
        case [str(), _Thing(), *_]:
            return _selection([_Thing("_", []), *parts])
    return [Step("select", "_")]


def read_question(question: str) -> Program:
    """A GQA program for a simple question: about one thing, which attributes and relations may single out."""
    text, options = question.lower(), named_options(question)
    words = [phrase for phrase in phrases(text) if phrase.text not in options]
    parts, kind = _outline(words), asked_type(text)
    if options:
        kind = {"left": "hposition", "top": "vposition"}.get(options[0], "")
        kind = kind or next(iter(LEXICON.heads("attributes", options[0])), "name")
        return (*_selection(parts), Step(f"choose {kind}", "|".join(sorted(options))))
    if is_closed(text):
        joint = next((word for word in ("or", "and") if f" {word} " in text), None)
        if joint and len(parts) > 1 and all(isinstance(part, _Thing) for part in parts[:2]):
            return (*_selection(parts[:1]), Step("exist", "?"), *_selection(parts[1:]), Step("exist", "?"), Step(joint))
        sides = [Step("filter hposition", word.text) for word in words if word.text in ("left", "right")]
        return (*_selection(parts), *sides, Step("exist", "?"))
    if kind:
        return (*([Step("select", "scene")] if kind == "weather" else _selection(parts)), Step("query", kind))
    if text.startswith("who"):
        parts = [_Thing("person", []), *(part for part in parts if isinstance(part, str) or part.name != "_")]
    if parts and isinstance(parts[-1], str) and words[-1].kind == "relation":  # "What is the man holding?"
        return (*_selection(parts[:-1]), Step("relate", f"_,{parts[-1]},o"), Step("query", "name"))
    return (*_selection(parts), Step("query", "name"))


def _visible(crop: Crop) -> Scene:
    """The objects that lie mostly in the crop, with their boxes as shares of it."""
    scene, (width, height) = crop.image.scene, crop.image.pixels.size
    assert scene is not None
    if crop.box == crop.image.whole:
        return scene
    left, top, right, bottom = crop.box
    objects = []
    for node in scene.objects:
        x1, x2 = ((x * width - left) / (right - left) for x in node.box[::2])
        y1, y2 = ((y * height - top) / (bottom - top) for y in node.box[1::2])
        inside = max(x1, 0), max(y1, 0), min(x2, 1), min(y2, 1)
        objects.append(replace(node, box=inside, confidence=float(area(inside) > area((x1, y1, x2, y2)) / 2)))
    return replace(scene, objects=objects).likely(0.5)


class GoldGraphs:
    """Both an answerer and a finder. A question that the graph does not settle is answered with "unknown"."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    def _matches(self, scene: Scene, text: str) -> list[int]:
        words = [word if word.kind else Phrase(word.text, "name" * (" " not in text)) for word in phrases(text)]
        run = self.executor.run((*_selection(_outline(words)), Step("exist", "?")), scene)
        return list(run.selections[-1]) if run.answer == "yes" else []

    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        scene, (left, top, right, bottom) = _visible(crop), crop.box
        boxes = scene.boxes()[self._matches(scene, phrase)] * ([right - left, bottom - top] * 2)
        return done([Detection(box, 1.0) for box in boxes.tolist()])

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        scene = _visible(crop)
        if question.lower().startswith("how many"):
            return done(Prediction(str(len(self._matches(scene, question))), 1.0))
        answer = self.executor.run(read_question(question), scene).answer
        return done(Prediction(answer, 1.0) if answer else Prediction(UNKNOWN, 0.0))
