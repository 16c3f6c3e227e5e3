import pytest

from vqa_core.executor import Executor
from vqa_core.language.step_wording import in_english
from vqa_core.program import Step, parse_program
from vqa_core.record import Mark, TraceStep
from vqa_core.scene import Scene, SceneObject

BOX = (0, 0, 1, 1)


def actions(text):
    program = parse_program(text)
    return [each.action for each in in_english([TraceStep(str(step), "") for step in program], program)]


def test_steps_read_with_their_results():
    program = parse_program("select: cup -> verify rel: spoon,to the right of,s")
    trace = [
        TraceStep("select: cup", "cup (0.92)", (Mark("cup", BOX, 0.92),)),
        TraceStep(str(program[1]), "yes (0.95), from spoon (0.80)", (Mark("spoon", BOX, 0.8),)),
        TraceStep("the vision model picks from yes, no", "yes"),
        TraceStep("query('Is it red?')", "no"),
    ]
    assert list(map(str, in_english(trace, program))) == [
        "Find the cup: 1 found, 0.92",
        "Is the spoon right of it? Yes, 0.95",
        "The vision model picks from yes, no: yes",
        'Ask the vision model "Is it red?" No',
    ]


@pytest.mark.parametrize(
    ("program", "last"),
    [
        ("select: cup -> relate: table,on,o", "Find the table that it is on"),
        ("select: table -> relate: _,on,s", "Find what is on it"),
        ("select: cup -> verify rel: plate,to the left of,o", "Is it left of the plate?"),
        ("select: cup -> choose rel: spoon,to the left of|to the right of,s", "Is the spoon left of or right of it?"),
        ("select: cup -> filter color: not(red)", "Keep those that are not red"),
        ("select: cup -> all -> filter hposition: left", "Check that each cup is on the left"),
        ("select: cup -> select: table -> the -> filter rel: not(on),s", "Keep each cup that is not on the table"),
        ("select: cup -> select: elf -> filter rel: holding,o", "Keep each cup that an elf is holding"),
        (
            "select: man -> select: hat -> filter rel: wearing,s -> the -> select: cup -> filter rel: holding,s",
            "Check that the man is holding a cup",
        ),
        (
            "select: cup -> relate: dog,near,s -> select: cat -> same color",
            "Are the dog and the cat of the same color?",
        ),
        ("select: boy -> select: man -> choose taller", "Which is taller, the boy or the man?"),
        ("select: cup -> count -> compare at least: 2", "Is that at least 2?"),
        ("select: man -> query: sportActivity", "What is its sport activity?"),
        ("select: cup -> near_edge", "Apply 'near edge'"),
    ],
)
def test_a_step_names_its_things_in_their_roles(program, last):
    assert actions(program)[-1] == last


def test_a_guess_and_a_list_that_was_cut_say_so():
    def found(*objects):
        program = (Step("select", "cup"), Step("count"))
        return in_english(Executor().run(program, Scene(list(objects))).trace, program)[0].result

    assert found() == "nothing found"
    assert found(SceneObject("cup", BOX, confidence=0.3)) == "no sure match; the best guess is cup 0.30"
    cups = [SceneObject("cup", (n / 10, 0, (n + 1) / 10, 1)) for n in range(10)]
    assert found(*cups[:7]) == "7 found"
    assert "cut at the best 8" in found(*cups)
