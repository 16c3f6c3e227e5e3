"""Finds and checks the functions that a user adds to the programs' API."""

from inspect import isfunction, signature
from pkgutil import resolve_name
from typing import get_type_hints

from models.pyramidcoder.api import FUNCTIONS, Tool
from vqa_core.errors import InputError


def load_tool(tool: str | Tool) -> Tool:
    """Returns a tool, given as a function or as `module.function`. It must have a docstring and type hints."""
    try:
        function = resolve_name(tool) if isinstance(tool, str) else tool
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the tool {tool}: {error}. Name it as tools=[module.function].") from None
    if not isfunction(function) or not function.__doc__ or function.__name__ in FUNCTIONS:
        raise InputError(f"The tool {tool} must be a function with a name of its own, and a docstring for the LLM.")
    untyped = signature(function).parameters.keys() - get_type_hints(function).keys()
    if untyped:
        raise InputError(f"The tool {tool} needs a type hint for `{min(untyped)}`.")
    return function
