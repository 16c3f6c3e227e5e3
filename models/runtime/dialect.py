"""What a server takes of a request's optional fields, as learned from its refusals."""

import logging
import re
from collections.abc import Collection, Mapping
from threading import Lock
from typing import Any

FEWER_TOP_TOKENS = 5
"""The most `top_logprobs` that OpenAI's vision models take."""
_LOGPROBS = {"logprobs", "top_logprobs"}
_CONSEQUENCES = {
    "temperature": "Its replies are sampled as it chooses, so none is greedy.",
    "logprobs": "Its answers have no probabilities.",
    "seed": "Its sampled replies may not repeat.",
}
log = logging.getLogger(__name__)


def _use(name: str, value: object) -> str:
    """Names one use of a field. A server that takes one temperature may refuse another."""
    return f"{name}={value}" if name == "temperature" else name


class Dialect:
    """Learns which fields a server refuses, and rewrites requests to suit it.

    Several threads use it at once. `model` is the model's name, for messages.
    """

    def __init__(self, model: str) -> None:
        self.model = model
        self._refused: set[str] = set()
        self._accepted: set[str] = set()
        self._caps_top_tokens = False
        self._lock = Lock()

    def key(self) -> str:
        """Returns what sets this server's replies apart from the ones that were asked for, for the cache's key."""
        key = "".join(f" without {name}" for name in ("temperature", "logprobs") if name in self._refused)
        if self._caps_top_tokens and "logprobs" not in self._refused:
            key += f" top_logprobs={FEWER_TOP_TOKENS}"
        return key

    def translate(self, wanted: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the fields to send in place of the wanted ones."""
        fields = {name: value for name, value in wanted.items() if name not in self._refused}
        if "max_tokens" not in fields:
            fields["max_completion_tokens"] = wanted["max_tokens"]
        if self._caps_top_tokens and "top_logprobs" in fields:
            fields["top_logprobs"] = FEWER_TOP_TOKENS
        return fields

    def accept(self, sent: Mapping[str, Any]) -> None:
        """Notes fields that worked. A later error that quotes one of them is then not taken for its refusal."""
        self._accepted |= {_use(name, value) for name, value in sent.items()}

    def learn(self, sent: Mapping[str, Any], error: str) -> bool:
        """Adapts to an error that names some of the fields that were sent. Returns whether it named any."""
        untried = [name for name, value in sent.items() if _use(name, value) not in self._accepted]
        named = {name for name in untried if re.search(rf"\b{name}\b", error)}
        named -= {"max_tokens", "max_completion_tokens"}  # an error about a long prompt names these too
        if "max_tokens" in sent and "max_completion_tokens" in error and "too large" not in error:
            named.add("max_tokens")
        if named & _LOGPROBS and sent.get("top_logprobs", 0) > FEWER_TOP_TOKENS:
            self._cap_top_tokens()
        else:
            self.leave_out(named)
        return bool(named)

    def leave_out(self, names: Collection[str]) -> None:
        """Stops sending these fields, and logs what follows from that. The two for log-probabilities go together."""
        refused = set(names) if _LOGPROBS.isdisjoint(names) else {*names, *_LOGPROBS}
        with self._lock:
            new = refused - self._refused
            self._refused |= refused
        for name in sorted(new):
            if name == "max_tokens":
                log.info("%s refuses max_tokens, so it gets max_completion_tokens.", self.model)
            elif name in _CONSEQUENCES:
                log.warning("%s refuses %s, so that is left out. %s", self.model, name, _CONSEQUENCES[name])
            else:
                log.info("%s refuses %s, so that is left out.", self.model, name)

    def _cap_top_tokens(self) -> None:
        """Asks for `FEWER_TOP_TOKENS` from now on."""
        if not self._caps_top_tokens:
            self._caps_top_tokens = True
            log.info("%s refuses so many top_logprobs, so it is asked for %d.", self.model, FEWER_TOP_TOKENS)
