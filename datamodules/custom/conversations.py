"""Questions in the form of chats, as in LLaVA's training data."""

from itertools import pairwise

from vqa_core.io.cells import cell_structure, cell_text

_ASKERS = ("human", "user")
_ANSWERERS = ("gpt", "assistant", "model")


def exchanges(cell: object) -> list[tuple[str, str]] | None:
    """Returns each question of a conversation with its reply, which may be empty. Any other cell gives None."""
    messages = cell_structure(cell)
    if not isinstance(messages, list) or not all(isinstance(message, dict) for message in messages):
        return None
    turns = [(_speaker(message), _text(message)) for message in messages]
    return [
        (text, reply if next_speaker in _ANSWERERS else "")
        for (speaker, text), (next_speaker, reply) in pairwise([*turns, ("", "")])
        if speaker in _ASKERS
    ]


def _speaker(message: dict[str, object]) -> str:
    return cell_text(message.get("from", message.get("role"))).lower()


def _text(message: dict[str, object]) -> str:
    """Returns a message's text, without any photo that is among its parts."""
    content = message.get("value", message.get("content"))
    if isinstance(content, list):
        return "\n".join(cell_text(part.get("text") if isinstance(part, dict) else part) for part in content)
    return cell_text(content)
