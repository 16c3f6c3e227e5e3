"""`scenes=pretrained`: the part of a photo's scene graph that one program asks about, from a frozen detector."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from models.batching import Batched, together
from models.vision.detectors import Detector
from models.vision.images import Crop
from vqa_core.executor import Executor
from vqa_core.executor.evidence import POSITIONS
from vqa_core.executor.matching import ANYTHING
from vqa_core.geometry import MIN_IOU, area, iou, shared_sides
from vqa_core.grammar import dependencies
from vqa_core.program import Program, Step
from vqa_core.scene import Scene, SceneObject, add_left_and_right

FAINT = 0.002
"""A box with less confidence is not even a near miss."""
NESTED = 0.8
MOST_OF_A_NAME, MOST_MEMBERS = 20, 16
NAME_SLOPE, COLOR_SLOPE, ATTRIBUTE_SLOPE = 2.0, 3.0, 1.5
"""Log-odds for each unit of the log of a ratio of scores. They are rounded fits to the gold graphs of GQA's train."""
_SHOWN_AS = {"he": "man", "she": "woman", "they": "person", "people": "person"}


def _belief(score: float, par: float, slope: float) -> float:
    """One half where the score is at par."""
    return float(score**slope / (score**slope + par**slope + 1e-30))


def _is_repeat(node: SceneObject, other: SceneObject) -> bool:
    """A detector also draws a box on a part of a thing, and one around several."""
    width, height = shared_sides(node.box, other.box)
    shared, areas = max(width, 0.0) * max(height, 0.0), (area(node.box), area(other.box))
    return shared >= MIN_IOU * (sum(areas) - shared) or (node.name == other.name and shared >= NESTED * min(areas))


def _named_by(step: Step) -> str | None:
    is_naming = step.family in ("select", "relate") or step.qualifier == "rel"
    return step.argument.partition(",")[0] if is_naming else None


def subjects(program: Program) -> list[str]:
    """For each step, the name of the objects that it yields or looks at."""
    names: list[str] = []
    for step, reads in zip(program, dependencies(program), strict=True):
        names.append(_named_by(step) or names[reads[0]])
    return names


def _last_naming(program: Program) -> int:
    return max(index for index, step in enumerate(program) if _named_by(step))


def _attributes(program: Program, proposals: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each name with a value that the program tests it for."""
    for step, name in zip(program, subjects(program), strict=True):
        kind = step.argument if step.family == "query" else step.qualifier
        if kind in ("name", "rel", *POSITIONS):
            continue
        if step.family == "query":
            yield from ((name, value) for value in proposals)
        elif step.family in ("filter", "verify", "choose") and step.has_argument:
            yield from ((name, value) for value in step.value.split("|"))


@dataclass
class PretrainedScenes:
    """An object's confidence is one half at the detector's threshold. Relations follow from the boxes."""

    detector: Detector
    executor: Executor

    def build(self, crop: Crop, program: Program, proposals: Mapping[str, float]) -> Batched[Scene]:
        """`proposals` are likely answers to an open question, with their weights: the names or values to look for."""
        last, names = program[-1], subjects(program)
        wanted = {name: dict.fromkeys(self._phrases(name), 1.0) for name in names}
        if last.operation == "choose name":
            wanted[names[-1]] = dict.fromkeys(last.argument.split("|"), 1.0)
        elif last.operation == "verify name":
            wanted[names[-1]][last.value] = 1.0
        elif (last.family, last.argument) == ("query", "name"):
            own = wanted[names[-1]] if names[-1] in names[: _last_naming(program)] else {}
            wanted[names[-1]] = own | {
                name: p for name, p in proposals.items() if name not in wanted.keys() - {names[-1]}
            }
        found = yield from together(self._objects(crop, phrases) for phrases in wanted.values())
        by_name = dict(zip(wanted, found, strict=True))
        tested = dict.fromkeys(_attributes(program, proposals))
        yield from together(self._describe(crop, by_name[name], value) for name, value in tested)
        scene = Scene([node for nodes in by_name.values() for node in nodes], completeness=0.0)
        add_left_and_right(scene)
        return scene

    def _phrases(self, name: str) -> list[str]:
        """A detector knows a sofa better than `furniture`."""
        lexicon = self.executor.lexicon
        if name in (*ANYTHING, "scene"):
            return []
        lemma = _SHOWN_AS.get(name, lexicon.lemma(name))
        if lemma == "person":
            return ["person", "man", "woman", "child"]
        is_vague = lemma in lexicon.listed("answers", "vague")
        return [_SHOWN_AS.get(name, name), *(lexicon.listed("categories", lemma)[:MOST_MEMBERS] if is_vague else ())]

    def _objects(self, crop: Crop, phrases: Mapping[str, float]) -> Batched[list[SceneObject]]:
        """One for each thing, best first, under the phrase with the highest product of its fit and its weight."""
        found = yield from together(self.detector.candidates(crop, phrase) for phrase in phrases)
        size, nodes = np.array(crop.image.pixels.size * 2), []
        for phrase, detections in zip(phrases, found, strict=True):
            for box, score in detections:
                if (confidence := _belief(score, self.detector.threshold, NAME_SLOPE)) >= FAINT:
                    nodes.append(SceneObject(phrase, tuple((box / size).tolist()), confidence))
        nodes.sort(key=lambda node: -node.confidence * phrases[node.name])
        kept: list[SceneObject] = []
        for node in nodes:
            is_rival = not kept or node.confidence >= kept[0].confidence / 10
            if is_rival and len(kept) < MOST_OF_A_NAME and not any(_is_repeat(node, other) for other in kept):
                kept.append(node)
        return kept

    def _describe(self, crop: Crop, nodes: list[SceneObject], value: str) -> Batched[None]:
        """A cup is red as far as its box fits `red cup` better than `cup`."""
        names = list(dict.fromkeys(node.name for node in nodes))
        found = yield from together(self.detector.candidates(crop, p) for n in names for p in (n, f"{value} {n}"))
        size = np.array(crop.image.pixels.size * 2)
        slope = COLOR_SLOPE if "color" in self.executor.lexicon.heads("attributes", value) else ATTRIBUTE_SLOPE
        for node in nodes:
            place, scores = 2 * names.index(node.name), []
            for detections in found[place : place + 2]:
                boxes = np.array([box for box, _ in detections]).reshape(-1, 4) / size
                on_it = np.flatnonzero(iou(np.array([node.box]), boxes)[0] >= MIN_IOU)
                scores.append(detections[on_it[0]].confidence if len(on_it) else 0.0)
            plain, described = scores
            if plain and described and described != plain:  # a detector of fixed classes ignores the value
                node.attributes[value] = _belief(described, plain, slope)
