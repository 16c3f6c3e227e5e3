"""The functions that generated programs call. Their signatures and docstrings are the prompt's API text."""

import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, Literal, TypedDict, get_type_hints

import msgspec
from msgspec import Meta

from models.pyramidcoder.perception.base import Answerer, Finder, Photo, Picture, Region
from models.pyramidcoder.plans import Plan, together
from vqa_core.errors import ProgramError
from vqa_core.limits import QUESTION_CHARACTERS
from vqa_core.record import Mark, TraceStep, Usage

Pixel = Annotated[float, Meta(ge=-1e6, le=1e6)]
Box = tuple[Pixel, Pixel, Pixel, Pixel]
Text = Annotated[str, Meta(pattern=r"\S", max_length=QUESTION_CHARACTERS)]
Side = Literal["object", "left", "right", "above", "below"]
FUNCTIONS = ("query", "get_object_boxes", "crop", "get_pos", "find_matching_image")
MIN_CROP = 16
MAX_ASPECT = 10


class View(TypedDict):
    """All that a program holds of an image: the part of the photo that it shows."""

    region: Box


Views = Annotated[list[View], Meta(min_length=1, max_length=16)]


def clip(box: Box, bounds: Region) -> Region:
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
    """One program's calls on a photo. `trace` lists them, and `confidence` is the product of the models' own."""

    def __init__(self, photo: Photo, answerer: Answerer, finder: Finder, usage: Usage) -> None:
        self.photo, self.answerer, self.finder, self.usage = photo, answerer, finder, usage
        self.trace: list[TraceStep] = []
        self.confidence = 1.0

    def _picture(self, image: View) -> Picture:
        region = image["region"]
        known = [place for place in (self.photo.whole, *self.photo.places) if place == region]
        return Picture(self.photo, known[0] if known else clip(region, self.photo.whole))

    def query(self, image: View, question: Text) -> Plan[str]:
        """Answers a simple question about the image in a word or two, such as "yes", "red" or "dog"."""
        picture = self._picture(image)
        answer, confidence = yield from self.answerer.answer(picture, question, self.usage)
        answer, self.confidence = answer.strip().lower(), self.confidence * confidence
        self._note(f"query({question!r})", answer, [] if picture.region == self.photo.whole else [picture.region])
        return answer

    def get_object_boxes(self, image: View, phrase: Text) -> Plan[list[list[int]]]:
        """Returns a box [left, top, right, bottom] for each object that fits the phrase, best first. May be empty."""
        picture = self._picture(image)
        found = yield from self.finder.find(picture, phrase)
        boxes = [[round(side) for side in box] for box, _ in found]
        self.confidence *= found[0].confidence if found else 1.0
        self._note(f"get_object_boxes({phrase!r})", f"{len(boxes)} found", [_shift(b, picture.region) for b in boxes])
        return boxes

    def crop(self, image: View, box: Box, type: Side = "object") -> View:
        """Returns the part of the image in the box, or with type "left", "right", "above" or "below", beside it."""
        left, top, right, bottom = region = self._picture(image).region
        x1, y1, x2, y2 = inside = _shift(box, region)
        parts = {
            "object": inside,
            "left": (left, top, x1, bottom),
            "right": (x2, top, right, bottom),
            "above": (left, top, right, y1),
            "below": (left, y2, right, bottom),
        }
        part = clip(parts[type], region)
        self._note(f"crop({type!r})", f"{part[2] - part[0]} x {part[3] - part[1]} pixels", [part])
        return View(region=part)

    def get_pos(self, image: View, phrase: Text) -> Plan[tuple[float, float]]:
        """Returns the centre (x, y) of an object, from (0, 0) at the top left to (1, 1) at the bottom right."""
        left, top, right, bottom = self._picture(image).region
        if not (boxes := (yield from self.get_object_boxes(image, phrase))):
            raise ProgramError(f"get_pos found no {phrase}")
        x1, y1, x2, y2 = boxes[0]
        return (x1 + x2) / 2 / (right - left), (y1 + y2) / 2 / (bottom - top)

    def find_matching_image(self, images: Views, text: Text) -> Plan[View]:
        """Returns the one of the images that best fits the text."""
        pictures, question = [self._picture(image) for image in images], f"Does this show {text.rstrip('.?')}?"
        readings = yield from together(self.answerer.answer(picture, question, self.usage) for picture in pictures)
        fits = [confidence if answer.lower() == "yes" else -confidence for answer, confidence in readings]
        best = fits.index(max(fits))
        self._note(f"find_matching_image({text!r})", f"image {best}", [pictures[best].region])
        return images[best]

    def _note(self, action: str, result: str, boxes: list[Any]) -> None:
        width, height = self.photo.image.size
        marks = tuple(Mark(result, (x1 / width, y1 / height, x2 / width, y2 / height)) for x1, y1, x2, y2 in boxes)
        self.trace.append(TraceStep(action, result, marks))

    def functions(self) -> dict[str, Callable[..., Plan[Any]]]:
        """The API for the sandbox. Wrong arguments are the program's fault, and never reach a model."""
        return {name: partial(_call_checked, getattr(self, name)) for name in FUNCTIONS}


def _shift(box: Any, region: Region) -> Box:
    return box[0] + region[0], box[1] + region[1], box[2] + region[0], box[3] + region[1]


def _call_checked(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Plan[Any]:
    types = get_type_hints(function, include_extras=True)
    try:
        given = inspect.signature(function).bind(*args, **kwargs).arguments
        checked = {name: msgspec.convert(value, types[name]) for name, value in given.items()}
    except (TypeError, msgspec.ValidationError) as error:
        raise ProgramError(f"{function.__name__} got wrong arguments: {error}") from None
    result = function(**checked)
    return (yield from result) if inspect.isgenerator(result) else result


@cache
def describe_api(photos: int) -> str:
    inputs = "the photo `img`" if photos == 1 else "two photos: `images[0]` on the left and `images[1]` on the right"
    lines = [f"# They read {inputs}, and can call these functions:"]
    for name in FUNCTIONS if photos > 1 else FUNCTIONS[:-1]:
        function = getattr(VisionAPI, name)
        parameters = list(inspect.signature(function).parameters.values())[1:]
        names = ", ".join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)
        lines.append(f"# {name}({names}): {inspect.getdoc(function)}")
    return "\n".join(lines)
