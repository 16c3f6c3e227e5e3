"""A back end that answers from the gold scene graph, to tell wrong code from wrong perception."""

from dataclasses import replace

from models.batching import Batched, done
from models.vision.base import Detection, Prediction
from models.vision.gold_programs import phrase_program, read_question
from models.vision.images import Crop
from vqa_core.executor import Executor
from vqa_core.geometry import area
from vqa_core.record import Usage
from vqa_core.scene import Scene

UNKNOWN = "unknown"


class GoldGraphs:
    """Both an answerer and a finder. A question that the graph does not settle is answered with "unknown"."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor

    def find(self, crop: Crop, phrase: str) -> Batched[list[Detection]]:
        """Returns the gold boxes of what the phrase names, each with a score of 1."""
        scene = _visible_scene(crop)
        boxes = scene.boxes()[self._matches(scene, phrase)] * list(crop.size * 2)
        return done([Detection(box, 1.0) for box in boxes.tolist()])

    def ask(self, crop: Crop, question: str, usage: Usage) -> Batched[Prediction]:
        """Returns the answer that the part of the graph in the crop gives."""
        scene = _visible_scene(crop)
        if question.lower().startswith("how many"):
            count = len(self._matches(scene, question))
            return done(Prediction(str(count), 1.0))
        answer = self.executor.run(read_question(question), scene).answer
        return done(Prediction(answer, 1.0) if answer else Prediction(UNKNOWN, 0.0))

    def _matches(self, scene: Scene, text: str) -> list[int]:
        """Returns the indices of the objects that the text describes."""
        execution = self.executor.run(phrase_program(text), scene)
        return list(execution.selections[-1]) if execution.answer == "yes" else []


def _visible_scene(crop: Crop) -> Scene:
    """Returns the gold objects that lie mostly in the crop, with their boxes as shares of it."""
    scene = crop.image.scene
    assert scene is not None
    if crop.is_whole:
        return scene
    width, height = crop.image.pixels.size
    left, top, right, bottom = crop.box
    objects = []
    for node in scene.objects:
        x1, x2 = ((x * width - left) / (right - left) for x in node.box[::2])
        y1, y2 = ((y * height - top) / (bottom - top) for y in node.box[1::2])
        inside = max(x1, 0), max(y1, 0), min(x2, 1), min(y2, 1)
        is_mostly_inside = area(inside) > area((x1, y1, x2, y2)) / 2
        objects.append(replace(node, box=inside, confidence=1.0 if is_mostly_inside else 0.0))
    return replace(scene, objects=objects).likely(0.5)
