"""The functions that generated programs call. Their signatures and docstrings are the prompt's API text."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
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
    """Returns the box inside its bounds, widened where it is too small or too thin for the models to read."""
    left, top, right, bottom = bounds
    x1, x2 = (min(max(x, left), right) for x in box[::2])
    y1, y2 = (min(max(y, top), bottom) for y in box[1::2])
    least = max(MIN_CROP, max(x2 - x1, y2 - y1) / MAX_ASPECT)
    x1, x2 = _widened(x1, x2, least, left, right)
    y1, y2 = _widened(y1, y2, least, top, bottom)
    return round(x1), round(y1), round(x2), round(y2)


def _widened(start: float, end: float, least: float, low: int, high: int) -> tuple[float, float]:
    """Widens a span about its middle to the length `least`, and moves it to lie between `low` and `high`."""
    length = min(max(end - start, least), high - low)
    start = min(max((start + end - length) / 2, low), high - length)
    return start, start + length


def shifted(box: Sequence[float], outer: PixelBox) -> Box:
    """Turns a box in the pixels of the crop `outer` into one in the whole image's."""
    left, top, _, _ = outer
    return box[0] + left, box[1] + top, box[2] + left, box[3] + top


class VisionAPI:
    """One program's calls on an image. `trace` lists them, and `confidence` is the product of the models' own."""

    names: tuple[str, ...] = FUNCTIONS
    """The methods that a program can call."""

    def __init__(
        self, image: QuestionImage, answerer: Answerer, finder: Finder, usage: Usage, tools: Sequence[Tool] = ()
    ) -> None:
        self.image = image
        self.answerer = answerer
        self.finder = finder
        self.usage = usage
        self.tools = tools
        self.trace: list[TraceStep] = []
        self.confidence = 1.0

    def query(self, image: CropHandle, question: Text) -> Batched[str]:
        """Answers a simple question about the image in a word or two, such as "yes", "red" or "dog"."""
        crop = self._crop_of(image)
        prediction = yield from self.answerer.ask(crop, question, self.usage)
        if prediction.fault:
            raise ProgramError(f"query failed: {prediction.fault}")
        answer = prediction.answer.strip().lower()
        self.confidence *= prediction.confidence
        self._note(f"query({question!r})", answer, [] if crop.box == self.image.whole else [crop.box])
        return answer

    def get_object_boxes(self, image: CropHandle, phrase: Text) -> Batched[list[list[int]]]:
        """Returns a box [left, top, right, bottom] for each object that fits the phrase, best first. May be empty."""
        crop = self._crop_of(image)
        boxes = yield from self._find(crop, phrase)
        self._note(f"get_object_boxes({phrase!r})", f"{len(boxes)} found", [shifted(box, crop.box) for box in boxes])
        return boxes

    def crop(self, image: CropHandle, box: Box, type: Side = "object") -> CropHandle:
        """Returns the part of the image in the box, or with type "left", "right", "above" or "below", beside it."""
        outer = self._crop_of(image).box
        inside = shifted(box, outer)
        left, top, right, bottom = outer
        x1, y1, x2, y2 = inside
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
        crop = self._crop_of(image)
        boxes = yield from self._find(crop, phrase)
        if not boxes:
            raise self._not_found(f"get_pos({phrase!r})", phrase)
        left, top, right, bottom = crop.box
        x1, y1, x2, y2 = boxes[0]
        x = (x1 + x2) / 2 / (right - left)
        y = (y1 + y2) / 2 / (bottom - top)
        self._note(f"get_pos({phrase!r})", f"({x:.2f}, {y:.2f})", [shifted(boxes[0], crop.box)])
        return x, y

    def find_matching_image(self, images: CropHandles, text: Text) -> Batched[CropHandle]:
        """Returns the one of the images that best fits the text."""
        crops = [self._crop_of(image) for image in images]
        question = f"Does this show {text.rstrip('.?')}?"
        predictions = yield from together(self.answerer.ask(crop, question, self.usage) for crop in crops)
        fits = [each.confidence if each.answer.lower() == "yes" else -each.confidence for each in predictions]
        best = fits.index(max(fits))
        self._note(f"find_matching_image({text!r})", f"image {best}", [crops[best].box])
        return images[best]

    def functions(self) -> dict[str, Callable[..., Batched[Any]]]:
        """Returns the API and the tools by name, for the sandbox. Each checks its arguments before any model runs."""
        functions: dict[str, Callable[..., Batched[Any]]] = {}
        for name in self.names:
            method = getattr(self, name)
            functions[name] = partial(_call_checked, method, method)
        for tool in self.tools:
            functions[tool.__name__] = partial(_call_checked, tool, partial(self._use, tool))
        return functions

    def _use(self, tool: Tool, /, **arguments: Any) -> object:
        """Calls a user's tool, with pixels in place of crops. One that cannot use its arguments fails the program."""
        types = get_type_hints(tool)
        crops = {name: self._crop_of(value) for name, value in arguments.items() if types[name] is Image}
        pixels = {name: crop.pixels().convert("RGB") for name, crop in crops.items()}
        try:
            result = tool(**arguments | pixels)
        except (ArithmeticError, LookupError, ValueError) as error:
            raise ProgramError(f"{type(error).__name__}: {tool.__name__} failed: {error}") from None
        result = msgspec.to_builtins(result, enc_hook=lambda array: array.tolist())
        shown = ", ".join(repr(value) for name, value in arguments.items() if name not in crops)
        self._note(f"{tool.__name__}({shown})", str(result), [crop.box for crop in crops.values()])
        return result

    def _crop_of(self, handle: CropHandle) -> Crop:
        """Returns what a handle shows. A program can alter a handle, so any box but a whole photo's is clipped."""
        for place in (self.image.whole, *self.image.places):
            if place == handle["box"]:
                return Crop(self.image, place)
        return Crop(self.image, clip(handle["box"], self.image.whole))

    def _find(self, crop: Crop, phrase: str) -> Batched[list[list[int]]]:
        """Returns a phrase's boxes in the crop's pixels, and counts the best one's score toward the confidence."""
        found = yield from self.finder.find(crop, phrase)
        if found:
            self.confidence *= found[0].confidence
        return [[round(side) for side in box] for box, _ in found]

    def _not_found(self, action: str, phrase: str) -> ProgramError:
        """Notes that a call found no box for a phrase, and returns the error to raise."""
        self._note(action, "0 found", [])
        return ProgramError(f"{action.partition('(')[0]} found no {phrase}")

    def _note(self, action: str, result: str, boxes: Sequence[Box]) -> None:
        """Adds a step to the trace. The boxes are in the whole image's pixels."""
        width, height = self.image.pixels.size
        marks = tuple(Mark(result, (x1 / width, y1 / height, x2 / width, y2 / height)) for x1, y1, x2, y2 in boxes)
        self.trace.append(TraceStep(action, result, marks))


def _call_checked(declared: Tool, run: Tool, /, *args: object, **kwargs: object) -> Batched[Any]:
    """Calls `run` if the arguments fit the signature and type hints of `declared`. Otherwise the program fails."""
    hints = get_type_hints(declared, include_extras=True)
    types = {name: CropHandle if kind is Image else kind for name, kind in hints.items()}
    try:
        given = inspect.signature(declared).bind(*args, **kwargs).arguments
        checked = {name: msgspec.convert(value, types[name]) for name, value in given.items()}
    except (TypeError, msgspec.ValidationError) as error:
        raise ProgramError(f"{declared.__name__} got wrong arguments: {error}") from None
    result = run(**checked)
    if inspect.isgenerator(result):
        result = yield from result
    return result


def describe_api(photos: int, tools: Sequence[Tool] = (), api: type[VisionAPI] = VisionAPI) -> str:
    """Returns the prompt's text about a program's inputs and functions, for a question about that many photos."""
    inputs = "the photo `img`" if photos == 1 else "two photos: `images[0]` on the left and `images[1]` on the right"
    lines = [f"# They read {inputs}, and can call these functions:"]
    methods = [getattr(api, name) for name in api.names if photos > 1 or name != "find_matching_image"]
    for function in (*methods, *tools):
        parameters = [each for name, each in inspect.signature(function).parameters.items() if name != "self"]
        names = ", ".join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)
        summary = " ".join((function.__doc__ or "").split())
        lines.append(f"# {function.__name__}({names}): {summary}")
    return "\n".join(lines)
