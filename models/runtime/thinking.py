"""Which part of what a model wrote is its reply."""

import re

CUT_OFF = "the reply was cut off at its limit of tokens"
_OPEN = r"<think(?:ing)?>|\[THINK\]"
_CLOSE = r"</think(?:ing)?>|\[/THINK\]"


def has_thinking(text: str) -> bool:
    """Tells whether the text has a tag that opens or closes a reasoning model's thinking."""
    return bool(re.search(f"{_OPEN}|{_CLOSE}", text))


def after_thinking(text: str) -> str:
    """Returns the text without the model's thinking, which is nothing while the thinking has not ended.

    A chat template may have opened the thinking, so a closing tag alone counts too.
    """
    if not has_thinking(text):
        return text
    after_last_close = re.split(_CLOSE, text)[-1]
    return re.split(_OPEN, after_last_close)[0].lstrip()


def opens_thinking(prompt: str) -> bool:
    """Tells whether a prompt ends with an opening tag, so that the model thinks before it replies."""
    return bool(re.search(rf"({_OPEN})\s*$", prompt))
