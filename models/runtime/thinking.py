"""Which part of what a model wrote is its reply."""

import re

CUT_OFF = "the reply was cut off at its limit of tokens"
_OPEN, _CLOSE = r"<think(?:ing)?>|\[THINK\]", r"</think(?:ing)?>|\[/THINK\]"


def has_thinking(text: str) -> bool:
    return bool(re.search(f"{_OPEN}|{_CLOSE}", text))


def after_thinking(text: str) -> str:
    """Nothing, while the thinking has not ended. A chat template may have opened it, so the end alone counts too."""
    reply = re.split(_CLOSE, text)[-1]
    return text if not has_thinking(text) else re.split(_OPEN, reply)[0].lstrip()


def opens_thinking(prompt: str) -> bool:
    return bool(re.search(rf"({_OPEN})\s*$", prompt))
