"""GQA's formats of scene graphs and of choices, in which any data set may have them."""

import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from vqa_core.errors import InputError, unique_by_id
from vqa_core.io.files import decode_json
from vqa_core.io.text import read_text
from vqa_core.limits import OBJECTS, require_within
from vqa_core.question import Choices
from vqa_core.scene import Scene, SceneObject

log = logging.getLogger(__name__)
Id = str | int
UNKNOWN_SIZE = (1000, 1000)


class _Relation(Struct, gc=False):
    name: str
    object: Id


class _Object(Struct, gc=False):
    name: str
    x: float
    y: float
    w: float
    h: float
    attributes: list[str] | None = None
    relations: list[_Relation] | None = None


class _Graph(Struct, gc=False):
    width: Annotated[float, Meta(gt=0)]
    height: Annotated[float, Meta(gt=0)]
    objects: dict[str, _Object] | None = None
    location: str | None = None
    weather: str | dict[str, str] | None = None  # a few graphs have {"name": "foggy", "type": "cloudy"}


def read_keyed[T](path: Path, schema: type[T], marker: str) -> Iterator[tuple[str, T]]:
    """Yields the ids and records of a JSON file that is keyed by id, decoding one at a time.

    `marker` is a field that each record has once. Counting it shows cheaply whether an id may be repeated.
    """
    text = read_text(path)
    records = decode_json(path, text, dict[str, msgspec.Raw])
    decoder = msgspec.json.Decoder(schema, strict=False)
    if text.count(f'"{marker}":') > len(records):  # a decoder keeps the last of a repeated id, without a word
        unique_by_id(path, json.loads(text, object_pairs_hook=lambda pairs: [(key, None) for key, _ in pairs]))
    for key, raw in records.items():
        try:
            yield key.strip(), decoder.decode(raw)
        except msgspec.ValidationError as error:
            raise InputError(f"{path}, record {key}: {error}. See docs/data.md.") from None


def tidy(text: str | int) -> str:
    """Returns a word or an answer in lower case, with single spaces."""
    return " ".join(str(text).lower().split())


def read_scenes(path: Path) -> Iterator[tuple[str, Scene]]:
    """Yields each image's id and gold scene graph. An edge to an object that is not there is skipped and counted."""
    dangling = 0
    for image_id, graph in read_keyed(path, _Graph, "width"):
        objects = graph.objects or {}
        require_within(len(objects), OBJECTS, "objects", f"{path}, graph {image_id},")
        index = {key: position for position, key in enumerate(objects)}
        nodes = []
        for key, raw in objects.items():
            node = _node(key, raw, graph.width, graph.height)
            for relation in raw.relations or ():
                target = index.get(str(relation.object))
                if target is None:
                    dangling += 1
                else:
                    node.relations.setdefault(target, {})[tidy(relation.name)] = 1.0
            nodes.append(node)
        weather = graph.weather.get("name") if isinstance(graph.weather, dict) else graph.weather
        attributes = {tidy(word): 1.0 for word in (graph.location, weather) if word}
        yield image_id, Scene(nodes, attributes, size=(graph.width, graph.height))
    if dangling:
        log.warning("%s: skipped %d relations to objects that are not in their graph.", path, dangling)


def _node(key: str, raw: _Object, width: float, height: float) -> SceneObject:
    """Returns an object without its relations, with its box in shares of the image's size."""
    box = (raw.x / width, raw.y / height, (raw.x + raw.w) / width, (raw.y + raw.h) / height)
    return SceneObject(tidy(raw.name), box, attributes={tidy(value): 1.0 for value in raw.attributes or ()}, id=key)


def write_scenes(path: Path, scenes: Mapping[str, Scene]) -> None:
    """Writes scenes by image id in GQA's format, with the confidences in fields of their own."""
    graphs = {}
    for image_id, scene in scenes.items():
        width, height = map(round, scene.size or UNKNOWN_SIZE)
        objects = {}
        for index, node in enumerate(scene.objects):
            x1, y1, x2, y2 = (round(share * side) for share, side in zip(node.box, (width, height) * 2, strict=True))
            objects[f"{image_id}-{index}"] = {
                "name": node.name,
                "x": x1,
                "y": y1,
                "w": x2 - x1,
                "h": y2 - y1,
                "confidence": node.confidence,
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


def read_choices(path: Path) -> Iterator[tuple[str, Choices]]:
    """Yields each question's id with its valid and its plausible answers."""
    return read_keyed(path, Choices, "valid")
