import pytest

from models.batching import call, run, together
from models.pyramidcoder.sandbox import Sandbox
from vqa_core.errors import ProgramError


class OneAtATime(Sandbox):
    def run(self, code, inputs, functions):
        def as_plan(function):
            return lambda *args, **kwargs: call(lambda batch: [function(*args, **kwargs)], None)

        return run(super().run(code, inputs, {name: as_plan(function) for name, function in functions.items()}))


@pytest.fixture(scope="module")
def sandbox():
    with OneAtATime(max_seconds=0.3, max_megabytes=16, max_calls=3) as opened:
        yield opened


def test_programs_pause_at_their_calls_and_meet_in_one_batch():
    batches = []

    def double(values):
        batches.append(values)
        return [2 * value for value in values]

    codes = ["answer = double(double(1))", "answer = 7", "kept = double(10)\nanswer = kept + double(100)"]
    with Sandbox(max_seconds=1, max_megabytes=16, max_calls=2) as sandbox:
        plans = [sandbox.run(code, {}, {"double": lambda value: call(double, value)}) for code in codes]
        assert run(together(plans)) == [4, 7, 220]
    assert batches == [[1, 10], [2, 100]]


def test_a_program_reads_inputs_and_calls_functions(sandbox, capfd):
    code = "print('noise')\nanswer = double(start, extra=1) + 1"
    assert sandbox.run(code, {"start": 20}, {"double": lambda value, extra: 2 * value + extra}) == 42
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("while True: pass", "Timeout"),
        ("def f(): return f()\nanswer = f()", "Recursion"),
        ("answer = 'x' * 4_000_000_000", "Memory"),
        ("rows = []\nwhile True: rows.append('x' * 100_000 + str(len(rows)))", "Memory"),
        ("ping()\nwhile True: pass", "Timeout"),
        ("ping()\nanswer = 'x' * 4_000_000_000", "Memory"),
        ("big = 'x' * 5_000_000\nping()", "Memory"),
        ("import torch", "import"),
        ("while True:\n    try: ping()\n    except Exception: pass", "more than 3 API calls"),
        ("answer = launch()", "'launch' is not available"),
        ("answer = (", "Syntax|Expected|EOF"),
        ("answer = [][0]", "IndexError"),
        ("result = 1", "'answer' is not defined"),
    ],
)
def test_a_bad_program_is_stopped_and_the_next_one_runs(sandbox, code, message):
    with pytest.raises(ProgramError, match=message):
        sandbox.run(code, {}, {"ping": lambda: None})
    assert sandbox.run("answer = 1 + 1", {}, {}) == 2


def test_a_program_cannot_touch_files(sandbox, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("kept")
    for code in (f"answer = open({str(path)!r}).read()", f"open({str(path)!r}, 'w').write('lost')\nanswer = 1"):
        with pytest.raises(ProgramError, match="not available"):
            sandbox.run(code, {}, {})
    assert path.read_text() == "kept"


def test_nothing_carries_over_between_programs(sandbox):
    inputs = {"img": [1]}
    sandbox.run("left_behind = 1\nimg.append(2)\nanswer = 0", inputs, {})
    assert sandbox.run("answer = img", inputs, {}) == [1]
    with pytest.raises(ProgramError, match="left_behind"):
        sandbox.run("answer = left_behind", inputs, {})


def test_a_hosts_failure_stops_the_run_and_no_program_can_catch_it(sandbox):
    def query():
        raise MemoryError("the model is out of memory")

    with pytest.raises(MemoryError):
        sandbox.run("try: query()\nexcept Exception: answer = 'no'", {}, {"query": query})
    assert sandbox.run("answer = 2", {}, {}) == 2
