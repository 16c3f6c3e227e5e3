import pytest

from models.batching import done, run
from models.pyramidcoder.replies import extract_program
from models.pyramidcoder.sandbox import Sandbox
from vqa_core.errors import ProgramError
from vqa_core.language.short_answers import to_answer

BODY = 'color = query(img, "What color?")\nanswer = color'
FUNCTION = 'def solve(image):\n    color = query(image, "What color?")\n\n    return color'
GUARD = 'if __name__ == "__main__":'


@pytest.fixture(scope="module")
def execute():
    with Sandbox(max_seconds=1, max_megabytes=16, max_calls=3) as sandbox:
        inputs, functions = {"img": 0, "question": "What color?"}, {"query": lambda *_: done("red")}
        yield lambda reply: run(sandbox.run(extract_program(reply), inputs, functions))


@pytest.mark.parametrize(
    "reply",
    [
        BODY,
        FUNCTION,
        '    color = query(img, "What color?")\n    return color',
        f"Here is a program:\n\n{BODY}\n\nIt asks for the color.",
        f"Sure!\n```python\n{BODY}\n```\nThat should work.",
        f"Sure: ```python\n{BODY}```",
        f"```\n{FUNCTION}\n```\nCall it so:\n```python\nanswer = solve(img)\n```",
        f"```python\n{BODY}\n```\nOr else:\n```python\nanswer = 'blue'\n```",
        f"```python\n{FUNCTION}\n```\nOutput:\n```\nred\n```",
        f"Here it is.\n```python\n{BODY}",
        f"{BODY}\n```\nI hope this helps.",
        'print("The color:", query(img, "What color?"))',
        'query(img, "What color?")',
        'result = query(img, "What color?")',
        "def solve(image, question, unused=1):\n    return query(image, question)",
        f"{FUNCTION}\n{GUARD}\n    print(solve(img))",
        f"{FUNCTION}\n{GUARD}\n    solve(img)",
        f"{FUNCTION}\n{GUARD}\n    pass",
        f"{FUNCTION}\n{GUARD}\n    print('start')\n    result = solve(img)",
        f"{FUNCTION}\n{GUARD}\n    answer = solve(img)\n    print('done')",
        f"{FUNCTION}\n{GUARD}\n    result = solve(img)\n    print(f'Answer: {{result}}')",
        f"{FUNCTION}\n{GUARD}\n    try: result = solve(img)\n    except Exception: print('none')",
        f"{FUNCTION}\ndef main():\n    answer = solve(img)\n    print('Answer:', answer)\n{GUARD}\n    main()",
        f"{FUNCTION}\n{GUARD}\n    print(solve(img))\ndef unused(box):\n    return 1",
        "def color(image):\n    return ask(image)[0]\ndef ask(image):\n    return [query(image, 'What?')]",
        f"{FUNCTION}\ndef area(box):\n    return 1",
        f"{FUNCTION}\ndef count(image):\n    return 1",
        "def first(image):\n    return 1\ndef second(image):\n    return query(image, 'What?')",
        f"{FUNCTION}\nimport numpy",
        "class Asker:\n    def ask(self):\n        return query(img, 'What?')\nanswer = Asker().ask()",
        "import numpy\nquery(img, 'What?')\nimport cv2",
        "Here it is:\nimport math\nanswer = query(img, str(math.pi))\nThat is all.",
        "Here it is:\ntry:\n    answer = query(img, 'What?')\nexcept Exception:\n    answer = 'no'",
    ],
)
def test_every_form_of_reply_gives_its_program(execute, reply):
    assert execute(reply) == "red"


def test_a_script_is_shown_as_it_was_written():
    script = f"import numpy  # unused\n{FUNCTION}\n{GUARD}\n    print(max([img], key=solve))"
    assert extract_program(script) == script


@pytest.mark.parametrize("reply", ["", "I cannot see images.", "red", f"{BODY}\nanswer = query(img, ", "(" * 5000])
def test_a_reply_without_a_whole_program_fails(execute, reply):
    with pytest.raises(ProgramError):
        execute(reply)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *[(True, "yes"), (False, "no"), ("True", "yes"), (3, "3"), (2.0, "2"), (" Red. ", "red")],
        *[(["cup", "plate"], "cup"), ([3], "3"), ("Yes, there is a dog.", "yes"), ("The cup is red.", "red")],
        *[("It is a fire truck", "fire truck"), ("no parking", "no parking")],
    ],
)
def test_return_values_become_answers(value, expected):
    assert to_answer(value) == expected


@pytest.mark.parametrize("value", [None, [], "", "long " * 20, [1, 2, 3, 4], [[0, 0, 1, 1]], {"a": 1}, 10**100])
def test_other_return_values_are_failures(value):
    with pytest.raises(ProgramError):
        to_answer(value)
