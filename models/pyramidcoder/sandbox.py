"""The only place where generated code runs: a pydantic-monty worker with no files, network or host objects."""

from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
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
    SyncSnapshot,
)

from models.batching import Batched
from models.pyramidcoder.rewriting import for_monty
from vqa_core.errors import ProgramError

_MAX_ERROR_LENGTH = 200
_MAX_PAUSED_BYTES = 1 << 20
_MAX_CALLS_WITHOUT_MODEL = 200
# These count even when gold graphs answer them, and so no job is yielded.
_MODEL_FUNCTIONS = ("query", "get_object_boxes", "get_pos", "find_matching_image", "has_relation", "has_attribute")
_AS_VALUE = "API function "
_NO_CHANCE_OR_SLEEP = OSPolicy(random_start={"seed": 0}, sleep="zero")


class _Paused(NamedTuple):
    """A program at an API call. `state` is all of it, so it holds no worker while it waits."""

    state: bytes
    function: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class _TooManyCalls(ProgramError):
    """A limit, so the program is given no chance to catch it."""


class _Calls:
    """Counts one program's API calls, and stops the one too many before it reaches a model."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.total = 0
        self.to_models = 0

    def make(self, name: str, run: Callable[[], Batched[Any]]) -> Batched[Any]:
        """Makes a call, and returns its result. Any function that yields a job counts as a call to a model."""
        self.total += 1
        if name in _MODEL_FUNCTIONS:
            self._count_model_call()
            return (yield from run())
        if self.total - self.to_models > _MAX_CALLS_WITHOUT_MODEL:
            raise _TooManyCalls(f"more than {_MAX_CALLS_WITHOUT_MODEL} API calls that need no model")
        coroutine = run()
        try:
            jobs = next(coroutine)
            self._count_model_call()
            while True:
                results = yield jobs
                jobs = coroutine.send(results)
        except StopIteration as end:
            return end.value

    def _count_model_call(self) -> None:
        self.to_models += 1
        if self.to_models > self.limit:
            raise _TooManyCalls(f"more than {self.limit} API calls")


def _silence(*_: object) -> None:
    pass


def _undefined(name: str) -> ProgramError:
    return ProgramError(f"NameError: '{name}' is not defined")


def _as_value(name: str) -> Callable[[], None]:
    """Returns a stand-in for an API function that a program passes around. Monty pauses by its name at a call."""

    def function() -> None:
        pass

    function.__name__ = _AS_VALUE + name
    return function


def _refuse_functions(values: Iterable[object]) -> None:
    """Fails if a value is an API function. Monty hands one out as its name, which must not pass for text."""
    for value in values:
        if isinstance(value, str) and value.startswith(_AS_VALUE):
            raise _undefined(value.removeprefix(_AS_VALUE))


def _at_call_or_end(state: SyncSnapshot, functions: Container[str]) -> _Paused | MontyComplete:
    """Resolves the names that a program looks up, and returns it once it has ended or makes an allowed call."""
    while isinstance(state, NameLookupSnapshot):
        if state.variable_name not in functions:
            raise _undefined(state.variable_name)
        state = state.resume(value=_as_value(state.variable_name))
    if isinstance(state, MontyComplete):
        _refuse_functions(state.output if isinstance(state.output, list | tuple) else [state.output])
        return state
    if not isinstance(state, FunctionSnapshot):
        raise ProgramError("the program waits for something that will never come")

    name = state.function_name.removeprefix(_AS_VALUE)
    if state.is_os_function or name not in functions:
        raise ProgramError(f"'{name}' is not available")
    _refuse_functions([*state.args, *state.kwargs.values()])
    saved = state.dump()
    if len(saved) > _MAX_PAUSED_BYTES:
        raise ProgramError("MemoryError: the program holds more than a megabyte at an API call")
    return _Paused(saved, name, state.args, state.kwargs)


class Sandbox:
    """Runs programs within limits. Use it as a context manager.

    Each program gets sessions of its own, and a crashed worker is replaced.
    `max_seconds` counts the program's own time, not the time that its API calls take. `max_calls` counts the calls that
    reach a model. A ProgramError from a call is a ValueError to the program.
    """

    def __init__(self, *, max_seconds: float, max_megabytes: int, max_calls: int) -> None:
        self.max_seconds = max_seconds
        self.max_calls = max_calls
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
        """Returns `answer` once the code has run. Raises ProgramError when it fails or passes a limit."""
        failures: list[ProgramError] = []
        calls = _Calls(self.max_calls)
        state = self._advance(functions, f"{for_monty(code)}\nanswer", inputs, failures)
        while isinstance(state, _Paused):
            try:
                run = partial(functions[state.function], *state.args, **state.kwargs)
                value = yield from calls.make(state.function, run)
                reply = {"return_value": value}
            except _TooManyCalls:
                raise
            except ProgramError as error:
                failures.append(error)
                reply = {"exc_type": "ValueError", "message": str(error)}
            state = self._advance(functions, state, reply, failures)
        return state.output

    def _advance(
        self, functions: Container[str], program: str | _Paused, given: Any, failures: list[ProgramError]
    ) -> _Paused | MontyComplete:
        """Runs up to the next API call, or to the end. `given` is new code's inputs, or a paused call's outcome.

        `failures` are the errors of its calls so far. One that the program does not catch is raised as it was.
        """
        try:
            with self._pool.checkout(limits=self.limits, os_policy=_NO_CHANCE_OR_SLEEP) as session:
                if isinstance(program, str):
                    state = session.feed_start(program, inputs=given, print_callback=_silence)
                else:
                    waiting: Any = session.load_snapshot(program.state, print_callback=_silence)
                    state = waiting.resume(given)
                return _at_call_or_end(state, functions)
        except (MontySyntaxError, MontyRuntimeError, MontyCrashedError) as error:
            uncaught = (failure for failure in failures if str(error) == f"ValueError: {failure}")
            raise next(uncaught, ProgramError(str(error)[:_MAX_ERROR_LENGTH])) from None
