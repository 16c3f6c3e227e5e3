import pickle
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.strategies import programs, scenes, yes_no_programs
from vqa_core.executor import AnswerPrior, Executor
from vqa_core.language.lexicon import Lexicon, built_in_entries
from vqa_core.program import parse_program
from vqa_core.question import Question
from vqa_core.record import Status
from vqa_core.scene import Scene, SceneObject

EXECUTOR = Executor(Lexicon(built_in_entries()))


def node(name, box, *attributes, **relations):
    edges = {target: {relation.replace("_", " "): 1.0} for relation, target in relations.items()}
    return SceneObject(name, box, 1.0, dict.fromkeys(attributes, 1.0), edges)


KITCHEN = Scene(
    [
        node("table", (0.3, 0.6, 0.7, 0.95), "wood", "brown", "round"),
        node("cup", (0.35, 0.5, 0.42, 0.6), "red", "small", "plastic", on=0, to_the_left_of=2),
        node("cups", (0.55, 0.5, 0.68, 0.6), "blue", "plastic", on=0),
        node("woman", (0.05, 0.1, 0.25, 0.95), "tall", "standing", wearing=4, behind=0),
        node("hat", (0.1, 0.02, 0.2, 0.12), "red", "wool"),
        node("boy", (0.8, 0.5, 0.95, 0.95), "sitting"),
        node("kitchen", (0.0, 0.0, 1.0, 1.0)),
        node("apple", (0.45, 0.55, 0.5, 0.6), "green"),
        node("cake", (0.5, 0.55, 0.54, 0.6)),
    ]
)


def run(text, scene=KITCHEN, executor=EXECUTOR):
    return executor.run(parse_program(text), scene)


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("select: furniture -> query: name", "table"),
        ("select: table -> query: material", "wood"),
        ("select: she -> relate: _,wearing,o -> query: name", "hat"),
        ("select: hat -> relate: person,wearing,s -> query: name", "woman"),
        ("select: he -> query: hposition", "right"),
        ("select: hat -> query: vposition", "top"),
        ("select: boy -> query: activity", "sitting"),
        ("select: boy -> query: gender", "male"),
        ("select: cup -> filter color: not(red) -> query: color", "blue"),
        ("select: person -> filter hposition: left -> query: name", "woman"),
        ("select: hat -> relate: cup,same color,_ -> query: size", "small"),
        ("select: scene -> query: room", "kitchen"),
        ("select: scene -> query: place", "kitchen"),
        ("select: scene -> choose location: outdoors|indoors", "indoors"),
        ("select: scene -> verify place: beach", "no"),
        ("select: table -> verify shape: round", "yes"),
        ("select: table -> verify size: large", "no"),
        ("select: table -> verify material: wood -> verify color: red -> and", "no"),
        ("select: woman -> verify rel: hat,wearing,o", "yes"),
        ("select: woman -> verify rel: hat,wearing,s", "no"),
        ("select: table -> verify rel: woman,in front of,o", "yes"),
        ("select: table -> verify rel: apple,on,s", "no"),
        ("select: table -> choose color: red|brown", "brown"),
        ("select: fruit -> choose name: apple|pear", "apple"),
        ("select: cups -> choose rel: cup,to the right of|to the left of,s", "left"),
        ("select: woman -> choose rel: table,behind|in front of,s", "front"),
        ("select: boy -> select: woman -> choose taller", "woman"),
        ("select: boy -> select: woman -> choose younger", "boy"),
        ("select: apple -> select: cake -> choose less healthy", "cake"),
        ("select: man -> exist", "no"),
        ("select: hat -> filter color: blue -> exist", "no"),
        ("select: dog -> exist -> select: apples -> exist -> or", "yes"),
        ("select: person -> same: gender", "no"),
        ("select: cup -> different: type", "no"),
        ("select: cup -> select: hat -> same color", "yes"),
        ("select: table -> select: hat -> different material", "yes"),
        ("select: cup -> select: hat -> common", "color"),
    ],
)
def test_answers_worked_out_by_hand(program, answer):
    execution = run(program)
    assert (execution.answer, execution.status) == (answer, Status.OK)


def test_the_trace_has_each_steps_objects():
    execution = run("select: table -> relate: cup,on,s -> filter color: blue -> query: name")
    assert execution.selections == ((0,), (1, 2), (2,))
    assert [step.result for step in execution.trace[:3]] == ["table", "cup, cups", "cups"]
    assert execution.trace[2].marks[0].box == KITCHEN.objects[2].box


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("select: cup -> weigh", Status.UNKNOWN_OPERATION),
        ("select: cup -> and", Status.ILL_TYPED),
        ("select: cake -> query: color", Status.UNDECIDABLE),
        ("select: zorb -> query: name", Status.MISSING),
    ],
)
def test_what_cannot_be_answered_has_a_status(program, status):
    execution = run(program)
    assert (execution.answer, execution.status) == (None, status)


def test_a_test_of_an_absent_object_is_flagged():
    execution = run("select: zorb -> verify color: red")
    assert (execution.answer, execution.status) == ("no", Status.MISSING)
    assert (execution.missing, execution.trace[-1].result) == (("zorb",), "no zorb was found")
    assert run("select: zorb -> select: cup -> different color").status is Status.MISSING


def test_of_equal_matches_the_larger_is_meant():
    scene = Scene([node("car", (0, 0, 0.1, 0.1), "blue"), node("car", (0.2, 0.2, 0.9, 0.9), "red")])
    assert run("select: car -> query: color", scene).answer == "red"


def test_a_near_miss_ranks_objects_but_proves_nothing():
    scene = Scene([node("dog", (0, 0, 1, 1), "black"), node("person", (0, 0, 0.2, 0.5), "white")])
    assert run("select: man -> query: color", scene).answer == "white"
    assert run("select: man -> exist", scene).answer == "no"


def test_confidences_multiply_along_a_program():
    cup = SceneObject("cup", (0, 0, 0.1, 0.1), 0.9, {"red": 0.6})
    mug = SceneObject("cup", (0.5, 0.5, 0.6, 0.6), 0.7, {"red": 0.9})
    marks = run("select: cup -> filter color: red -> exist", Scene([cup, mug], completeness=0)).trace[1].marks
    assert [(mark.box, mark.weight) for mark in marks] == [(mug.box, 0.63), (cup.box, 0.54)]


def test_only_an_incomplete_scene_guesses_relations_from_boxes():
    objects = [node("table", (0.2, 0.6, 0.8, 0.9)), node("cup", (0.4, 0.4, 0.5, 0.61))]
    program = "select: table -> relate: cup,on,s -> exist"
    assert run(program, Scene(objects)).answer == "no"
    assert run(program, Scene(objects, completeness=0)).answer == "yes"


def test_the_prior_fills_gaps_and_never_overrules_a_true_graph():
    program = "select: apple -> query: color"
    seen = [Question(str(i), str(i), "", "red", parse_program(program)) for i in range(50)]
    executor = pickle.loads(pickle.dumps(Executor(EXECUTOR.lexicon, AnswerPrior.learn(seen))))
    assert run(program, KITCHEN, executor).answer == "green"
    guess = run(program, Scene([]), executor)
    assert (guess.answer, guess.status) == ("red", Status.MISSING)


@given(programs, scenes())
def test_any_well_typed_program_runs_on_any_scene(program, scene):
    for each in (scene, Scene([])):
        execution = EXECUTOR.run(program, each)
        assert execution.status in (Status.OK, Status.UNDECIDABLE, Status.MISSING)
        assert execution.answer is not None or execution.status is not Status.OK
        assert [step.action for step in execution.trace[: len(program)]] == list(map(str, program))
        assert all(0 <= index < len(each.objects) for found in execution.selections for index in found)


@given(yes_no_programs, scenes(), st.data())
def test_the_order_of_objects_does_not_change_yes_or_no(program, scene, data):
    order = data.draw(st.permutations(range(len(scene.objects))))
    moved = [
        replace(each, relations={order.index(target): edge for target, edge in each.relations.items()})
        for each in map(scene.objects.__getitem__, order)
    ]
    answer = EXECUTOR.run(program, scene).answer
    assert answer in ("yes", "no")
    assert EXECUTOR.run(program, replace(scene, objects=moved)).answer == answer


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("select: cup -> count", "2"),
        ("select: person -> count", "2"),
        ("select: dog -> count", "0"),
        ("select: man -> count", "0"),  # the boy is a near miss
        ("select: cup -> filter color: not(red) -> count", "1"),
        ("select: table -> relate: cup,on,s -> count -> compare exactly: 2", "yes"),
        ("select: cup -> count -> compare exactly: 1", "no"),
        ("select: cup -> count -> compare at least: 2", "yes"),
        ("select: cup -> count -> compare more than: 2", "no"),
        ("select: cup -> count -> compare fewer than: 10", "yes"),
        ("select: cup -> count -> compare at most: 1", "no"),
        ("select: cup -> count -> select: hat -> count -> compare more than", "yes"),
        ("select: cup -> count -> select: hat -> count -> compare fewer than", "no"),
        ("select: cup -> count -> select: person -> count -> compare as many as", "yes"),
        ("select: dog -> exist -> not", "yes"),
        ("select: woman -> verify rel: hat,wearing,o -> not", "no"),
        ("select: cup -> exist -> select: dog -> exist -> not -> and", "yes"),
        ("select: table -> verify color: red -> not -> verify shape: round -> and", "yes"),
    ],
)
def test_counting_and_negation(program, answer):
    execution = run(program)
    assert (execution.answer, execution.status) == (answer, Status.OK)


def dogs(*confidences):
    return Scene([SceneObject("dog", (0.0, 0.0, 0.1, 0.1), each) for each in confidences], completeness=0.0)


@pytest.mark.parametrize(
    ("confidences", "program", "answer", "support"),
    [
        # Two more dogs may have got no box: with 0.12 and 0.06 beside a box of 0.9, and with 0.3 and 0.15 beside none.
        ((0.9,), "count", "1", 0.9 * 0.88 * 0.94 + 0.1 * (0.12 * 0.94 + 0.88 * 0.06)),
        ((), "count", "0", 0.7 * 0.85),
        ((0.9, 0.8), "count -> compare at least: 1", "yes", 1 - 0.1 * 0.2 * 0.88 * 0.94),
        ((0.9,), "count -> compare at least: 3", "no", 1 - 0.9 * 0.12 * 0.06),
        ((0.2,), "exist -> not", "yes", 0.8),
        ((0.5,), "exist -> not", "yes", 0.5),
    ],
)
def test_counts_on_a_soft_scene(confidences, program, answer, support):
    execution = run(f"select: dog -> {program}", dogs(*confidences))
    assert (execution.answer, execution.support) == (answer, pytest.approx(support, abs=1e-5))


def test_a_count_is_open_and_goes_past_what_the_trace_shows():
    execution = run("select: dog -> count", dogs(*[1.0] * 12))
    assert (execution.answer, execution.options) == ("12", ())


@pytest.mark.parametrize(
    ("program", "status"),
    [
        ("select: cup -> not", Status.ILL_TYPED),
        ("select: cup -> compare at least: 2", Status.ILL_TYPED),
        ("select: cup -> count -> compare at least: two", Status.ILL_TYPED),
        ("select: cup -> count -> compare roughly: 2", Status.UNKNOWN_OPERATION),
    ],
)
def test_a_malformed_count_is_not_run(program, status):
    assert run(program).status is status
