"""The only place where generated code runs: a pydantic-monty worker with no files, network or host objects."""

from collections.abc import Callable, Container, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple, Self

from pydantic_monty import (
    FunctionSnapshot,
    Monty,
    MontyComplete,
    MontyCrashedError,
    MontyRuntimeError,
    MontySyntaxError,
    NameLookupSnapshot,
    OSPolicy,
    ResourceLimits,
)

from models.batching import Batched
from vqa_core.errors import ProgramError

_MAX_ERROR_LENGTH = 200
_MAX_PAUSED_BYTES = 1 << 20
_NO_CHANCE_OR_SLEEP = OSPolicy(random_start={"seed": 0}, sleep="zero")


class _Paused(NamedTuple):
    """A program at an API call. `state` is all of it, so it holds no worker while it waits."""

    state: bytes
    function: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _silence(*_: object) -> None:
    pass


class Sandbox:
    """Use it as a context manager. Each program gets sessions of its own, and a crashed worker is replaced.

    `max_seconds` counts the program's own time, not the time that its API calls take.
    """

    def __init__(self, *, max_seconds: float, max_megabytes: int, max_calls: int) -> None:
        self.max_seconds, self.max_calls = max_seconds, max_calls
        self.limits = ResourceLimits(
            max_feed_duration_secs=max_seconds, max_memory=max_megabytes << 20, max_recursion_depth=100
        )
        self._open = ExitStack()

    def __enter__(self) -> Self:
        self._pool = self._open.enter_context(Monty(max_processes=1, request_timeout=self.max_seconds + 10))
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def run(
        self, code: str, inputs: dict[str, Any], functions: Mapping[str, Callable[..., Batched[Any]]]
    ) -> Batched[Any]:
        """The value of `answer` once the code has run. Raises ProgramError when it fails or passes a limit."""
        state = self._advance(functions, f"{code}\nanswer", inputs)
        for _ in range(self.max_calls):
            if isinstance(state, _Paused):
                result = yield from functions[state.function](*state.args, **state.kwargs)
                state = self._advance(functions, state, result)
        if isinstance(state, _Paused):
            raise ProgramError(f"more than {self.max_calls} API calls")
        return state.output

    def _advance(self, functions: Container[str], program: str | _Paused, given: Any) -> _Paused | MontyComplete:
        """Runs up to the next API call, or to the end. `given` is new code's inputs, or a paused call's result."""
        try:
            with self._pool.checkout(limits=self.limits, os_policy=_NO_CHANCE_OR_SLEEP) as session:
                if isinstance(program, str):
                    state = session.feed_start(program, inputs=given, print_callback=_silence)
                else:
                    waiting: Any = session.load_snapshot(program.state, print_callback=_silence)
                    state = waiting.resume({"return_value": given})
                if isinstance(state, MontyComplete):
                    return state
                if isinstance(state, NameLookupSnapshot):
                    raise ProgramError(f"NameError: '{state.variable_name}' is not defined")
                if not isinstance(state, FunctionSnapshot):
                    raise ProgramError("the program waits for something that will never come")
                if state.is_os_function or state.function_name not in functions:
                    raise ProgramError(f"'{state.function_name}' is not available")
                if len(saved := state.dump()) > _MAX_PAUSED_BYTES:
                    raise ProgramError("MemoryError: the program holds more than a megabyte at an API call")
                return _Paused(saved, state.function_name, state.args, state.kwargs)
        except (MontySyntaxError, MontyRuntimeError, MontyCrashedError) as error:
            raise ProgramError(str(error)[:_MAX_ERROR_LENGTH]) from None
