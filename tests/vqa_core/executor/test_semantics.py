"""What determiners, rules and bindings mean on uncertain scenes. The programs are the built-in grammar's."""

import math
import random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.hybrid.relation_fitting import fit_relations
from vqa_core.executor import Executor
from vqa_core.executor.box_relations import BoxRelations, read_relation
from vqa_core.language.parsing import parse
from vqa_core.record import Status
from vqa_core.scene import Scene, SceneObject

EXECUTOR = Executor()
LEFT, MIDDLE, RIGHT = (0.0, 0.4, 0.2, 0.6), (0.4, 0.4, 0.6, 0.6), (0.8, 0.4, 1.0, 0.6)


def uncertain(*things):
    return Scene([SceneObject(*thing) for thing in things], completeness=0.0)


def yes(text, scene):
    return EXECUTOR.run(parse(text), scene).scores["yes"]


def test_the_is_one_object_and_a_is_any():
    scene = uncertain(("cup", LEFT, 0.55), ("cup", RIGHT, 0.95), ("dog", MIDDLE, 0.9))
    odds = 0.55 / (1.05 - 0.55), 0.95 / (1.05 - 0.95)
    rule = 1 / (1 + math.exp(-0.4 / 0.07))  # for the left cup, whose centre lies 0.4 from the dog's
    expected = (odds[0] * rule + odds[1] * (1 - rule)) / sum(odds)
    assert yes("The cup is left of the dog.", scene) == pytest.approx(expected)
    assert yes("A cup is left of the dog.", scene) == pytest.approx(0.55 * rule)


@st.composite
def cups_and_plates(draw):
    def thing(name):
        x, y = draw(st.floats(0, 0.7)), draw(st.floats(0, 0.7))
        return name, (x, y, x + draw(st.floats(0.05, 0.3)), y + draw(st.floats(0.05, 0.3))), draw(st.floats(0.2, 1))

    return uncertain(*(thing(name) for name in ("cup", "plate") for _ in range(draw(st.integers(1, 3)))))


@pytest.mark.parametrize(
    ("relation", "opposite"),
    [("left of", "right of"), ("over", "beneath"), ("behind", "in front of"), ("larger than", "smaller than")],
)
@given(scene=cups_and_plates())
def test_opposites_exclude_each_other_and_converses_agree(relation, opposite, scene):
    stated = yes(f"The cup is {relation} the plate.", scene)
    assert stated + yes(f"The cup is {opposite} the plate.", scene) <= 1 + 1e-6
    assert stated == pytest.approx(yes(f"The plate is {opposite} the cup.", scene))


def test_far_is_not_near():
    scene = uncertain(("cup", LEFT), ("plate", RIGHT), ("fork", (0.21, 0.4, 0.3, 0.6)))
    assert yes("The cup is far from the plate.", scene) > 0.9 > 0.1 > yes("The cup is far from the fork.", scene)


def test_several_facts_bind_to_one_person():
    scene = Scene(
        [
            SceneObject("man", LEFT, relations={2: {"wearing": 1.0}, 4: {"holding": 1.0}}),
            SceneObject("man", RIGHT, relations={3: {"holding": 1.0}}),
            SceneObject("helmet", LEFT),
            SceneObject("bat", RIGHT),
            SceneObject("ball", LEFT),
        ]
    )
    for pattern in ("The man who wears a helmet holds a {}.", "The man wears a helmet and holds a {}."):
        assert yes(pattern.format("ball"), scene) > 0.9
        assert yes(pattern.format("bat"), scene) < 0.2


@pytest.mark.parametrize(
    ("text", "is_true"),
    [
        ("The leftmost cup is red.", True),
        ("The biggest cup is red.", False),
        ("All cups are red.", False),
        ("Both cups are above the table.", True),
        ("Both cups are left of the table.", False),
        ("The blue cup is not left of the table.", True),
    ],
)
def test_superlatives_and_quantifiers(text, is_true):
    scene = Scene(
        [
            SceneObject("cup", LEFT, attributes={"red": 1.0}),
            SceneObject("cup", (0.6, 0.2, 1.0, 0.6), attributes={"blue": 1.0}),
            SceneObject("table", (0.0, 0.6, 1.0, 1.0)),
        ]
    )
    assert (yes(text, scene) > 0.5) == is_true


def test_a_relation_without_a_meaning_is_not_run_as_another():
    execution = EXECUTOR.run(parse("The dog is orbiting the cup."), uncertain(("dog", LEFT), ("cup", LEFT)))
    assert (execution.status, execution.trace[-1].result) == (Status.UNDECIDABLE, "no scorer knows it")


def test_a_gradient_flows_from_the_answer_to_the_scorers():
    confidences = torch.tensor([0.6, 0.7, 0.9], requires_grad=True)
    scene = uncertain(*zip(("cup", "cup", "plate"), (LEFT, RIGHT, MIDDLE), confidences, strict=True))
    yes("The cup is left of the plate.", scene).backward()
    assert confidences.grad[0] > 0 > confidences.grad[1]


def test_a_relation_is_learned_from_gold_graphs(tmp_path):
    rng = random.Random(0)

    def hanging_lamp():
        x, y = rng.uniform(0, 0.7), rng.uniform(0, 0.4)
        others = [(rng.uniform(0, 0.8), rng.uniform(0, 0.8)) for _ in range(3)]
        return [
            SceneObject("lamp", (x, y + 0.2, x + 0.2, y + 0.4), relations={1: {"hanging from": 1.0}}),
            *(SceneObject("beam", (left, top, left + 0.2, top + 0.2)) for left, top in [(x, y), *others]),
        ]

    fit_relations([Scene(hanging_lamp()) for _ in range(40)], EXECUTOR.lexicon).save(tmp_path / "relations.json")
    scorer = BoxRelations.load(tmp_path / "relations.json")
    text = read_relation("hanging from", EXECUTOR.lexicon)
    unseen = [np.array([node.box for node in hanging_lamp()]) for _ in range(30)]
    chosen = [scorer.probabilities(text, boxes[:1], boxes[1:]).argmax() for boxes in unseen]
    assert text.relation in scorer.learned and chosen.count(0) >= 25
