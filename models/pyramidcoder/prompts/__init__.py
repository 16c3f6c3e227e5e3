"""PyramidCoder's prompts and worked examples."""

from functools import cache
from pathlib import Path

from models.llm.prompt import Template, read_template


@cache
def template(name: str) -> Template:
    """Returns the template in this folder's `name.toml`."""
    return read_template(Path(__file__).with_name(f"{name}.toml"))
