"""The functions that generated programs call. Their signatures and docstrings are the prompt's API text."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

import msgspec
from msgspec import Meta
from PIL.Image import Image

from models.batching import Batched, together
from models.vision.base import Answerer, Finder
from models.vision.images import Crop, PixelBox, QuestionImage
from vqa_core.errors import ProgramError
from vqa_core.limits import QUESTION_CHARACTERS
from vqa_core.record import Mark, TraceStep, Usage

Pixel = Annotated[float, Meta(ge=-1e6, le=1e6)]
Box = tuple[Pixel, Pixel, Pixel, Pixel]
Text = Annotated[str, Meta(pattern=r"\S", max_length=QUESTION_CHARACTERS)]
Side = Literal["object", "left", "right", "above", "below"]
Tool = Callable[..., Any]
"""A user's function with type hints and a docstring. A parameter of type `PIL.Image.Image` gets a crop's pixels."""
FUNCTIONS = ("query", "get_object_boxes", "crop", "get_pos", "find_matching_image")
MIN_CROP = 16
MAX_ASPECT = 10


class CropHandle(TypedDict):
    """All that a program holds of an image: the box that it shows."""

    box: Box


CropHandles = Annotated[list[CropHandle], Meta(min_length=1, max_length=16)]


def clip(box: Box, bounds: PixelBox) -> PixelBox:
    """The box inside its bounds, widened where it is too small or too thin for the models to read."""
    limits = bounds[::2], bounds[1::2]
    spans = [[min(max(side, low), high) for side in box[axis::2]] for axis, (low, high) in enumerate(limits)]
    least = max(MIN_CROP, max(end - start for start, end in spans) / MAX_ASPECT)
    sides = []
    for (start, end), (low, high) in zip(spans, limits, strict=True):
        length = min(max(end - start, least), high - low)
        start = min(max((start + end - length) / 2, low), high - length)
        sides.append((round(start), round(start + length)))
    return sides[0][0], sides[1][0], sides[0][1], sides[1][1]


class VisionAPI:
    """One program's calls on an image. `trace` lists them, and `confidence` is the product of the models' own."""

    def __init__(
        self, image: QuestionImage, answerer: Answerer, finder: Finder, usage: Usage, tools: Sequence[Tool] = ()
    ) -> None:
        self.image, self.answerer, self.finder, self.usage, self.tools = image, answerer, finder, usage, tools
        self.trace: list[TraceStep] = []
        self.confidence = 1.0

    def _crop_of(self, handle: CropHandle) -> Crop:
        known = [place for place in (self.image.whole, *self.image.places) if place == handle["box"]]
        return Crop(self.image, known[0] if known else clip(handle["box"], self.image.whole))

    def _find(self, crop: Crop, phrase: str) -> Batched[list[list[int]]]:
        found = yield from self.finder.find(crop, phrase)
        self.confidence *= found[0].confidence if found else 1.0
        return [[round(side) for side in box] for box, _ in found]

    def query(self, image: CropHandle, question: Text) -> Batched[str]:
        """Answers a simple question about the image in a word or two, such as "yes", "red" or "dog"."""
        crop = self._crop_of(image)
        prediction = yield from self.answerer.ask(crop, question, self.usage)
        if prediction.fault:
            raise ProgramError(f"query failed: {prediction.fault}")
        answer, self.confidence = prediction.answer.strip().lower(), self.confidence * prediction.confidence
        self._note(f"query({question!r})", answer, [] if crop.box == self.image.whole else [crop.box])
        return answer

    def get_object_boxes(self, image: CropHandle, phrase: Text) -> Batched[list[list[int]]]:
        """Returns a box [left, top, right, bottom] for each object that fits the phrase, best first. May be empty."""
        boxes = yield from self._find(crop := self._crop_of(image), phrase)
        self._note(f"get_object_boxes({phrase!r})", f"{len(boxes)} found", [_shift(box, crop.box) for box in boxes])
        return boxes

    def crop(self, image: CropHandle, box: Box, type: Side = "object") -> CropHandle:
        """Returns the part of the image in the box, or with type "left", "right", "above" or "below", beside it."""
        left, top, right, bottom = outer = self._crop_of(image).box
        x1, y1, x2, y2 = inside = _shift(box, outer)
        parts = {
            "object": inside,
            "left": (left, top, x1, bottom),
            "right": (x2, top, right, bottom),
            "above": (left, top, right, y1),
            "below": (left, y2, right, bottom),
        }
        part = clip(parts[type], outer)
        self._note(f"crop({type!r})", f"{part[2] - part[0]} x {part[3] - part[1]} pixels", [part])
        return CropHandle(box=part)

    def get_pos(self, image: CropHandle, phrase: Text) -> Batched[tuple[float, float]]:
        """Returns the centre (x, y) of an object, from (0, 0) at the top left to (1, 1) at the bottom right."""
        left, top, right, bottom = (crop := self._crop_of(image)).box
        if not (boxes := (yield from self._find(crop, phrase))):
            self._note(f"get_pos({phrase!r})", "0 found", [])
            raise ProgramError(f"get_pos found no {phrase}")
        x1, y1, x2, y2 = boxes[0]
        x, y = (x1 + x2) / 2 / (right - left), (y1 + y2) / 2 / (bottom - top)
        self._note(f"get_pos({phrase!r})", f"({x:.2f}, {y:.2f})", [_shift(boxes[0], crop.box)])
        return x, y

    def find_matching_image(self, images: CropHandles, text: Text) -> Batched[CropHandle]:
        """Returns the one of the images that best fits the text."""
        crops, question = [self._crop_of(image) for image in images], f"Does this show {text.rstrip('.?')}?"
        predictions = yield from together(self.answerer.ask(crop, question, self.usage) for crop in crops)
        fits = [each.confidence if each.answer.lower() == "yes" else -each.confidence for each in predictions]
        best = fits.index(max(fits))
        self._note(f"find_matching_image({text!r})", f"image {best}", [crops[best].box])
        return images[best]

    def _use(self, tool: Tool, /, **arguments: Any) -> Any:
        """A tool that cannot work with a program's arguments fails that program."""
        types = get_type_hints(tool)
        crops = {name: self._crop_of(value) for name, value in arguments.items() if types[name] is Image}
        try:
            result = tool(**arguments | {name: crop.pixels().convert("RGB") for name, crop in crops.items()})
        except (ArithmeticError, LookupError, ValueError) as error:
            raise ProgramError(f"{type(error).__name__}: {tool.__name__} failed: {error}") from None
        result = msgspec.to_builtins(result, enc_hook=lambda array: array.tolist())
        shown = ", ".join(repr(value) for name, value in arguments.items() if name not in crops)
        self._note(f"{tool.__name__}({shown})", str(result), [crop.box for crop in crops.values()])
        return result

    def _note(self, action: str, result: str, boxes: list[Any]) -> None:
        width, height = self.image.pixels.size
        marks = tuple(Mark(result, (x1 / width, y1 / height, x2 / width, y2 / height)) for x1, y1, x2, y2 in boxes)
        self.trace.append(TraceStep(action, result, marks))

    def functions(self) -> dict[str, Callable[..., Batched[Any]]]:
        """The API for the sandbox. Wrong arguments are the program's fault, and never reach a model."""
        calls: list[Any] = [(getattr(self, name),) * 2 for name in FUNCTIONS]
        calls += [(tool, partial(self._use, tool)) for tool in self.tools]
        return {declared.__name__: partial(_call_checked, declared, run) for declared, run in calls}


def _shift(box: Any, outer: PixelBox) -> Box:
    return box[0] + outer[0], box[1] + outer[1], box[2] + outer[0], box[3] + outer[1]


def _call_checked(declared: Tool, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Batched[Any]:
    hints = get_type_hints(declared, include_extras=True)
    types = {name: CropHandle if kind is Image else kind for name, kind in hints.items()}
    try:
        given = inspect.signature(declared).bind(*args, **kwargs).arguments
        checked = {name: msgspec.convert(value, types[name]) for name, value in given.items()}
    except (TypeError, msgspec.ValidationError) as error:
        raise ProgramError(f"{declared.__name__} got wrong arguments: {error}") from None
    result = run(**checked)
    return (yield from result) if inspect.isgenerator(result) else result


@cache
def describe_api(photos: int, tools: tuple[Tool, ...] = ()) -> str:
    inputs = "the photo `img`" if photos == 1 else "two photos: `images[0]` on the left and `images[1]` on the right"
    lines = [f"# They read {inputs}, and can call these functions:"]
    for function in (*(getattr(VisionAPI, name) for name in (FUNCTIONS if photos > 1 else FUNCTIONS[:-1])), *tools):
        parameters = [each for name, each in inspect.signature(function).parameters.items() if name != "self"]
        names = ", ".join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)
        lines.append(f"# {function.__name__}({names}): {' '.join((function.__doc__ or '').split())}")
    return "\n".join(lines)
