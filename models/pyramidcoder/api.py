"""The functions that generated programs call. Their signatures and docstrings are the prompt's API text."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

import msgspec
from msgspec import Meta
from PIL.Image import Image

from models.pyramidcoder.perception import Perceiver
from models.pyramidcoder.sandbox import ProgramError
from vqa_core.record import Mark, TraceStep

Pixel = Annotated[float, Meta(ge=-1e6, le=1e6)]
Box = tuple[Pixel, Pixel, Pixel, Pixel]
Text = Annotated[str, Meta(pattern=r"\S", max_length=1000)]
Side = Literal["object", "left", "right", "above", "below"]
FUNCTIONS = ("query", "get_object_boxes", "crop", "get_pos")
MIN_CROP = 16
MAX_ASPECT = 10


class View(TypedDict):
    """All that a program holds of an image: the part of the photo that it shows."""

    region: Box


class Photo:
    """One photo with the vision models. Nothing is computed twice for it, whichever program asks."""

    def __init__(self, image: Image, answerer: Perceiver, detector: Perceiver) -> None:
        self.image, self.answerer, self.detector = image, answerer, detector
        self.whole = View(region=(0, 0, *image.size))
        self._see = cache(lambda model, region: model.see(image.crop(region)))
        self.ask: Callable[..., Any] = cache(lambda model, region, text: model.ask(self._see(model, region), text))

    def clip(self, box: Box) -> tuple[int, int, int, int]:
        """The box inside the photo, widened where it is too small or too thin for the models to read."""
        spans = [(min(max(box[i], 0), size), min(max(box[i + 2], 0), size)) for i, size in enumerate(self.image.size)]
        least = max(MIN_CROP, max(end - start for start, end in spans) / MAX_ASPECT)
        (x1, x2), (y1, y2) = (_widen(*span, least, size) for span, size in zip(spans, self.image.size, strict=True))
        return x1, y1, x2, y2


def _widen(start: float, end: float, least: float, size: int) -> tuple[int, int]:
    length = min(max(end - start, least), size)
    start = min(max((start + end - length) / 2, 0), size - length)
    return round(start), round(start + length)


class VisionAPI:
    """One program's calls on a photo. `trace` lists them."""

    def __init__(self, photo: Photo) -> None:
        self.photo = photo
        self.trace: list[TraceStep] = []

    def query(self, image: View, question: Text) -> str:
        """Answers a simple question about the image in a word or two, such as "yes", "red" or "dog"."""
        region = self.photo.clip(image["region"])
        answer = self.photo.ask(self.photo.answerer, region, question).strip().lower()
        self._note(f"query({question!r})", answer, [] if image == self.photo.whole else [region])
        return answer

    def get_object_boxes(self, image: View, phrase: Text) -> list[list[int]]:
        """Returns a box [left, top, right, bottom] for each object that fits the phrase, best first. May be empty."""
        region = self.photo.clip(image["region"])
        boxes = [[round(side) for side in box] for box in self.photo.ask(self.photo.detector, region, phrase)]
        self._note(f"get_object_boxes({phrase!r})", f"{len(boxes)} found", [_shift(box, region) for box in boxes])
        return boxes

    def crop(self, image: View, box: Box, type: Side = "object") -> View:
        """Returns the part of the image in the box, or with type "left", "right", "above" or "below", beside it."""
        left, top, right, bottom = region = self.photo.clip(image["region"])
        x1, y1, x2, y2 = inside = _shift(box, region)
        parts = {
            "object": inside,
            "left": (left, top, x1, bottom),
            "right": (x2, top, right, bottom),
            "above": (left, top, right, y1),
            "below": (left, y2, right, bottom),
        }
        part = self.photo.clip(parts[type])
        self._note(f"crop({type!r})", f"{part[2] - part[0]} x {part[3] - part[1]} pixels", [part])
        return View(region=part)

    def get_pos(self, image: View, phrase: Text) -> tuple[float, float]:
        """Returns the centre (x, y) of an object, from (0, 0) at the top left to (1, 1) at the bottom right."""
        left, top, right, bottom = self.photo.clip(image["region"])
        if not (boxes := self.get_object_boxes(image, phrase)):
            raise ProgramError(f"get_pos found no {phrase}")
        x1, y1, x2, y2 = boxes[0]
        return (x1 + x2) / 2 / (right - left), (y1 + y2) / 2 / (bottom - top)

    def _note(self, action: str, result: str, boxes: list[Any]) -> None:
        width, height = self.photo.image.size
        marks = tuple(Mark(result, (x1 / width, y1 / height, x2 / width, y2 / height), 1.0) for x1, y1, x2, y2 in boxes)
        self.trace.append(TraceStep(action, result, marks))

    def functions(self) -> dict[str, Callable[..., Any]]:
        """The API for the sandbox. Wrong arguments are the program's fault, and never reach a model."""
        return {name: partial(_call_checked, getattr(self, name)) for name in FUNCTIONS}


def _shift(box: Any, region: Box) -> Box:
    return box[0] + region[0], box[1] + region[1], box[2] + region[0], box[3] + region[1]


def _call_checked(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    types = get_type_hints(function, include_extras=True)
    try:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        checked = {name: msgspec.convert(value, types[name]) for name, value in given.items()}
    except (TypeError, msgspec.ValidationError) as error:
        raise ProgramError(f"{function.__name__} got wrong arguments: {error}") from None
    return function(**checked)


def describe_api() -> str:
    lines = []
    for name in FUNCTIONS:
        function = getattr(VisionAPI, name)
        parameters = list(inspect.signature(function).parameters.values())[1:]
        names = ", ".join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)
        lines.append(f"# {name}({names}): {inspect.getdoc(function)}")
    return "\n".join(lines)
