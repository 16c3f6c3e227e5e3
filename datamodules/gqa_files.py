"""Readers of GQA's JSON files. Programs lose their leaks here, so no consumer ever sees them."""

import logging
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from vqa_core.errors import InputError, unique_by_id
from vqa_core.files import read_json
from vqa_core.program import read_step
from vqa_core.question import Choices, Question
from vqa_core.scene import Scene, SceneObject

log = logging.getLogger(__name__)
T = TypeVar("T")
Id = str | int
UNKNOWN_SIZE = (1000, 1000)


class _Step(Struct, gc=False):
    operation: str
    argument: str = ""


class _Types(Struct, gc=False):
    structural: str | None = None
    semantic: str | None = None
    detailed: str | None = None


class _Groups(Struct, gc=False):
    name: str | None = field(default=None, name="global")


class _Question(Struct, rename="camel", gc=False):
    question: Annotated[str, Meta(pattern=r"\S")]
    image_id: Id
    answer: str | int | None = None
    semantic: list[_Step] | None = None
    is_balanced: bool = True
    types: _Types | None = None
    groups: _Groups | None = None
    entailed: list[Id] | None = None


class _Relation(Struct, gc=False):
    name: str
    object: Id


class _Object(Struct, gc=False):
    name: str
    x: float
    y: float
    w: float
    h: float
    attributes: list[str] = []
    relations: list[_Relation] = []


class _Graph(Struct, gc=False):
    width: Annotated[float, Meta(gt=0)]
    height: Annotated[float, Meta(gt=0)]
    objects: dict[str, _Object] = {}
    location: str | None = None
    weather: str | dict[str, str] | None = None  # a few graphs have {"name": "foggy", "type": "cloudy"}


class _Prediction(Struct, rename="camel", gc=False):
    question_id: Id
    prediction: str | int


def _read_keyed(path: Path, schema: type[T], keys: Collection[str] | None = None) -> dict[str, T]:
    """The records of a file that is keyed by id. With `keys`, the others are never decoded."""
    decoder = msgspec.json.Decoder(schema, strict=False)
    records = {}
    for key, raw in read_json(path, dict[str, msgspec.Raw]).items():
        if keys is None or key in keys:
            try:
                records[key] = decoder.decode(raw)
            except msgspec.ValidationError as error:
                raise InputError(f"{path}, record {key}: {error}. See docs/data.md.") from None
    return records


def _word(text: str | int) -> str:
    return " ".join(str(text).lower().split())


def read_questions(path: Path) -> list[Question]:
    questions = []
    for key, raw in _read_keyed(path, _Question).items():
        types = raw.types or _Types()
        program = tuple(read_step(step.operation, step.argument) for step in raw.semantic or ())
        questions.append(
            Question(
                id=key,
                image_id=str(raw.image_id).strip(),
                text=" ".join(raw.question.split()),
                answer=None if raw.answer is None else _word(raw.answer),
                program=program or None,
                is_balanced=raw.is_balanced,
                structural_type=types.structural,
                semantic_type=types.semantic,
                detailed_type=types.detailed,
                group=raw.groups.name if raw.groups else None,
                entailed=tuple(map(str, raw.entailed or ())),
            )
        )
    if not questions:
        raise InputError(f"{path} holds no questions.")
    return questions


def read_scenes(path: Path, image_ids: Collection[str] | None = None) -> dict[str, Scene]:
    """The true scene graphs of some images, or all. An edge to an object that is not there is skipped and counted."""
    scenes, dangling = {}, 0
    for image_id, graph in _read_keyed(path, _Graph, image_ids).items():
        index = {key: position for position, key in enumerate(graph.objects)}
        objects = []
        for raw in graph.objects.values():
            box = (
                raw.x / graph.width,
                raw.y / graph.height,
                (raw.x + raw.w) / graph.width,
                (raw.y + raw.h) / graph.height,
            )
            node = SceneObject(_word(raw.name), box, attributes={_word(value): 1.0 for value in raw.attributes})
            for relation in raw.relations:
                if (target := index.get(str(relation.object))) is None:
                    dangling += 1
                else:
                    node.relations.setdefault(target, {})[_word(relation.name)] = 1.0
            objects.append(node)
        weather = graph.weather.get("name") if isinstance(graph.weather, dict) else graph.weather
        attributes = {_word(word): 1.0 for word in (graph.location, weather) if word}
        scenes[image_id] = Scene(objects, attributes, size=(graph.width, graph.height))
    if dangling:
        log.warning("%s: skipped %d relations to objects that are not in their graph.", path, dangling)
    return scenes


def write_scenes(path: Path, scenes: Mapping[str, Scene]) -> None:
    """GQA's scene-graph format, with the confidences in fields of their own."""
    graphs = {}
    for image_id, scene in scenes.items():
        width, height = map(round, scene.size or UNKNOWN_SIZE)
        objects = {}
        for index, node in enumerate(scene.objects):
            x1, y1, x2, y2 = (round(share * side) for share, side in zip(node.box, (width, height) * 2, strict=True))
            objects[f"{image_id}-{index}"] = {
                **{"name": node.name, "x": x1, "y": y1, "w": x2 - x1, "h": y2 - y1, "confidence": node.confidence},
                "attributes": list(node.attributes),
                "attributeConfidences": list(node.attributes.values()),
                "relations": [
                    {"name": name, "object": f"{image_id}-{target}", "confidence": confidence}
                    for target, relations in node.relations.items()
                    for name, confidence in relations.items()
                ],
            }
        graphs[image_id] = {"width": width, "height": height, "objects": objects}
    path.write_bytes(msgspec.json.encode(graphs))


def read_choices(path: Path, question_ids: Collection[str]) -> dict[str, Choices]:
    return _read_keyed(path, Choices, question_ids)


def read_predictions(path: Path) -> dict[str, str]:
    """A submission file, as question id to answer. Answers stay as written, since GQA matches exactly."""
    rows = read_json(path, list[_Prediction])
    return unique_by_id(path, [(str(row.question_id).strip(), str(row.prediction)) for row in rows])


def write_predictions(path: Path, answers: Mapping[str, str]) -> None:
    path.write_bytes(msgspec.json.encode([_Prediction(key, answer) for key, answer in answers.items()]))
