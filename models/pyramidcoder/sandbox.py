"""The only place where generated code runs: a pydantic-monty worker with no files, network or host objects."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, Self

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

_MAX_ERROR_LENGTH = 200
_NO_CHANCE_OR_SLEEP = OSPolicy(random_start={"seed": 0}, sleep="zero")


class ProgramError(Exception):
    """The program's own fault. Any other error, such as a model out of memory, stops the run."""


class Sandbox:
    """Use it as a context manager. Each program gets a session of its own, and a crashed worker is replaced.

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

    def run(self, code: str, inputs: dict[str, Any], functions: Mapping[str, Callable[..., Any]]) -> Any:
        """The value of `answer` once the code has run. Raises ProgramError when it fails or passes a limit."""
        calls = 0
        try:
            with self._pool.checkout(limits=self.limits, os_policy=_NO_CHANCE_OR_SLEEP) as session:
                state = session.feed_start(f"{code}\nanswer", inputs=inputs, print_callback=lambda *_: None)
                while not isinstance(state, MontyComplete):
                    if isinstance(state, NameLookupSnapshot):
                        raise ProgramError(f"NameError: '{state.variable_name}' is not defined")
                    if not isinstance(state, FunctionSnapshot):
                        raise ProgramError("the program waits for something that will never come")
                    if state.is_os_function or state.function_name not in functions:
                        raise ProgramError(f"'{state.function_name}' is not available")
                    if (calls := calls + 1) > self.max_calls:
                        raise ProgramError(f"more than {self.max_calls} API calls")
                    state = state.resume({"return_value": functions[state.function_name](*state.args, **state.kwargs)})
                return state.output
        except (MontySyntaxError, MontyRuntimeError, MontyCrashedError) as error:
            raise ProgramError(str(error)[:_MAX_ERROR_LENGTH]) from None
