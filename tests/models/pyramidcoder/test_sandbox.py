import pytest

from models.batching import call, done, run, together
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
        ("import torch\nanswer = torch.ones(1)", "import"),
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


SIZES = {"cup": 2, "dog": 5, "fork": 1, "plate": 5}


def size_of(name):
    if name not in SIZES:
        raise ProgramError(f"size found no {name}")
    return SIZES[name]


@pytest.fixture(scope="module")
def batching():
    with Sandbox(max_seconds=0.3, max_megabytes=16, max_calls=20) as opened:
        yield opened


@pytest.fixture
def batches():
    return []


@pytest.fixture
def start(batching, batches):
    def model(names):
        batches.append(names)
        return names

    def size(name):
        return size_of((yield from call(model, name)))

    functions = {"size": size, "crop": done, "query": lambda *_: done("red")}
    return lambda code: batching.run(code, {"names": list(SIZES)}, functions)


@pytest.mark.parametrize(
    "code",
    [
        "answer = sorted(names, key=size), sorted(names, key=lambda name: size(name), reverse=True)",
        "answer = min(names, key=size), max(names, key=size), max('cup', 'dog', key=size)",
        "answer = max([], key=size, default='none'), min(iter(names), key=size, default='none')",
        "same = names\nanswer = names.sort(key=size, reverse=True), same",
        "def best(items, key=None): return max(items, key=key)\nanswer = best(names), best(names, size)",
        "answer = max(names, key=lambda a: min(['cup', a], key=size))",
        "answer = max(names, key=lambda name: sum(map(size, [name])))",
        "answer = max([names[:1], names[1:]], key=lambda group: sum(map(size, group)))",
        "answer = sorted(map(size, names), key=lambda n: -n), max(filter(lambda n: size(n) < 5, names), key=size)",
        "list, len, next, type = 1, 2, 3, 4\nanswer = max(names, key=size)",
        "def max(items, key): return key(items[0])\nanswer = max(names, key=size)",
        "answer = list(map(size, names)), list(filter(lambda name: size(name) > 1, names))",
        "answer = ' '.join(map(lambda name, n: name * size(name) * n, names, [1, 2]))",
        "sizes = map(size, names)\nanswer = next(sizes), sum(sizes)",
        "a, b = map(size, names[:2])\nanswer = dict(zip(names, map(size, names))), a, b",
        "answer = any(map(size, ['cup', 'yak'])), all(map(lambda name: size(name) > 2, ['cup', 'yak']))",
        "for answer in map(size, ['cup', 'yak']): break",
        "from itertools import count, islice\ndef f(n): return n * 2\nanswer = list(islice(map(f, count()), 3))",
        "ask = size\nanswer = ask('cup') + size('dog') + {'f': size}['f']('fork')",
        "from functools import partial\nanswer = partial(size, 'cup')(), list(map(partial(size), names))",
        "def twice(size): return 2 * size\nanswer = list(map(twice, map(size, names)))",
        "tally = {'a': 1, 'b': 2}\nanswer = max(tally, key=tally.get), min(tally, key=tally.__getitem__)",
        "words = ['a', 'b', 'b']\nanswer = max(words, key=words.count), sorted('ba', key=words.index)",
        "from collections import Counter\ntally = Counter('abb')\nanswer = max(tally, key=tally.get)",
        "answer = list(map(str.upper, names)), sorted('aB', key=str.lower), str.strip(' a '), dict.fromkeys('a')",
        "answer = list(filter(str.isdigit, 'a1')), list(map('{}!'.format, names))",
        "answer = []\nadd = answer.append\nadd(1)",
        "import re\nanswer = list(filter(re.compile('c').match, names))",
        "class A:\n def __init__(self): self.count = 2\n def get(self, n): return size(n)\n"
        "answer = A().count, max(names, key=A().get)",
        "answer = next(name for name in ['cup', 'dog', 'yak'] if size(name) > 2)",
        "answer = next((name for name in names if size(name) > 9), 'none'), next(iter(names)), next(iter([]), 0)",
        "try: next(name for name in [])\nexcept StopIteration: answer = 'none'",
        "def f(k): return next((a, b) for a in names for b in [a, 'cup'] if size(a) > size(b) + k)\nanswer = f(1)",
        "each = (size(name) for name in [*names, 'yak'])\nanswer = next(each), next(each)",
        "each = (size(name) for name in names)\nanswer = next(each), list(each)",
        "def first(items): return next(items, None)\nanswer = first(name for name in names)",
        "answer = next(i for i, name in enumerate(names) if (n := size(name)) > 2 and n < 9)",
        "answer = next(reversed(names)), next(zip(names, names)), next(enumerate(names))",
        "answer = next(filter(lambda name: size(name) > 2, ['dog', 'yak']))",
        "try: size('yak')\nexcept Exception as error: answer = str(error)",
        "try: size('yak')\nexcept: answer = size('cup')",
        "try: size('yak')\nexcept KeyError: answer = 1\nexcept Exception: answer = 2\nfinally: answer += size('cup')",
        "try: max(['cup', 'yak'], key=size)\nexcept Exception: answer = 'none'",
        "import heapq, math\nfrom string import digits\nanswer = math.floor(2.5)",
        "import numbers\ndef f(n: numbers.Real):\n import xml.dom as dom\n return n\nanswer = f(1)",
        "from PIL.ImageOps import *\nfrom math import *\nanswer = floor(2.5)",
        "import operator\nfrom operator import itemgetter\n"
        "answer = max(names, key=operator.itemgetter(1)), itemgetter(0, 2)(names)",
        "table = {1: 2, 3: 4}\nx = 1\ndel table[1], names[0], names[::2], x\nanswer = table, names",
    ],
)
def test_everyday_python_gives_what_cpython_gives(start, batches, code):
    asked = []
    scope = {"names": list(SIZES), "size": lambda name: asked.append(name) or size_of(name)}
    exec(code, scope)
    assert run(start(code)) == scope["answer"]
    assert sorted(name for batch in batches for name in batch) == sorted(asked)


def test_calls_in_keys_maps_and_generators_are_batched(start, batches):
    codes = ["max(names[:2], key=size)", "sum(map(size, names[2:]))", "next(n for n in names if size(n) > 2)"]
    assert run(together(start(f"answer = {code}") for code in codes)) == ["dog", 6, "dog"]
    assert batches == [["cup", "fork", "cup"], ["dog", "plate", "dog"]]


def test_a_method_that_is_not_called_is_no_word(start):
    assert not isinstance(run(start("answer = 'Red'.lower")), str)


def test_a_failed_call_is_a_value_error(start):
    assert run(start("try: size('yak')\nexcept ValueError: answer = 'no'")) == "no"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("size('yak')", "size found no yak"),
        ("try: size('yak')\nfinally: size('cup')", "size found no yak"),
        ("try: size('yak')\nexcept KeyError: answer = 1", "size found no yak"),
        ("try: size('yak')\nexcept Exception: raise ValueError('mine')", "ValueError: mine"),
        ("answer = size", "NameError: 'size' is not defined"),
        ("answer = query(1, query)", "NameError: 'query' is not defined"),
        ("answer = next(names)", "TypeError: 'list' object is not an iterator"),
        ("answer = next(name for name in [])", "StopIteration"),
        ("answer = names.get", "AttributeError: 'list' object has no attribute 'get'"),
        ("answer = max([], key=size)", "ValueError: max() iterable argument is empty"),
        ("answer = max(names, key=lambda name: launch(name))", "'launch' is not available"),
    ],
)
def test_errors_keep_their_texts(start, code, message):
    with pytest.raises(ProgramError) as caught:
        run(start(code))
    assert str(caught.value) == message


def test_crops_do_not_count_as_calls(start):
    assert run(start("answer = len([query(crop(crop(box))) for box in range(20)])")) == 20


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("crop(1)", "more than 200 API calls that need no model"),
        ("query(1)", "more than 20 API calls$"),
        ("size('yak')", "more than 20 API calls$"),
        ("max(names, key=size)", "more than 20 API calls$"),
        ("crop(sum(range(2_000_000)))", "Timeout"),
        ("next(n for n in range(10**12) if n < 0)", "Timeout"),
        ("max(names, key=lambda name: crop(name * 4_000_000_000))", "Memory"),
        ("max(names, key=lambda name: open(crop(name)))", "not available"),
    ],
)
def test_no_program_can_catch_a_limit(start, batches, body, message):
    with pytest.raises(ProgramError, match=message):
        run(start(f"while True:\n    try: {body}\n    except BaseException: pass"))
    assert len(batches) <= 20
