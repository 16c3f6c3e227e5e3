"""A user's own scorers and operations, which are plain functions."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from PIL.Image import Image

from vqa_core.errors import InputError
from vqa_core.scene import SceneObject

AttributeScorer = Callable[[Image, SceneObject, str], float | None]
"""From the photo, a thing and a value to the probability that the thing has it. None leaves it to the next scorer."""
RelationScorer = Callable[[Image, SceneObject, str, SceneObject], float | None]
"""From the photo, a subject, a relation and its object to the relation's probability, or None likewise."""


def load_functions(option: str, functions: Iterable[str | Callable[..., Any]]) -> list[Callable[..., Any]]:
    """Returns the functions of an option, of which each may be named as `module.function`."""
    advice = f"Write '{option}=[module.function]'."
    if isinstance(functions, str):
        raise InputError(f"{option}={functions} must be a list. {advice}")
    loaded = []
    for each in functions:
        try:
            loaded.append(resolve_name(each) if isinstance(each, str) else each)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"Cannot import {each}: {error}. {advice}") from None
        if not callable(loaded[-1]):
            raise InputError(f"{each} is not a function. {advice}")
    return loaded


@dataclass(frozen=True)
class OwnScorers:
    """A user's scorers, which are asked in turn."""

    attributes: Sequence[AttributeScorer] = ()
    relations: Sequence[RelationScorer] = ()

    def attribute(self, photo: Image, thing: SceneObject, value: str) -> float | None:
        return _first_opinion(self.attributes, photo, thing, value)

    def relation(self, photo: Image, subject: SceneObject, relation: str, target: SceneObject) -> float | None:
        return _first_opinion(self.relations, photo, subject, relation, target)


def _first_opinion(scorers: Iterable[Callable[..., float | None]], *arguments: object) -> float | None:
    """Returns the first probability that a scorer gives, or None."""
    for scorer in scorers:
        probability = scorer(*arguments)
        if probability is None:
            continue
        if isinstance(probability, str) or not 0 <= probability <= 1:
            name = getattr(scorer, "__name__", scorer)
            raise InputError(
                f"The scorer {name} returned {probability!r}. It must return a number from 0 to 1, or None."
            )
        return probability * 1.0
    return None
