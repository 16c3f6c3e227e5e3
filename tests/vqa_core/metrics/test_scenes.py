import random

import numpy as np
import pytest

from vqa_core.geometry import LEFT_OF
from vqa_core.metrics.scenes import TASKS, match_graphs, ranked_triplets, score_graphs
from vqa_core.scene import Scene, SceneObject

A, B, C = (0.0, 0.0, 0.2, 0.2), (0.4, 0.0, 0.6, 0.2), (0.0, 0.5, 0.2, 0.7)


def score(*images):
    """Each image is its gold graph and what was detected. The other tasks get the truth."""
    return score_graphs([match_graphs(t, {"predcls": t, "sgcls": t, "sgdet": found}) for t, found in images])


def test_recall_by_hand():
    truth = Scene(
        [
            SceneObject("man", A, relations={1: {LEFT_OF: 1, "holding": 1}, 2: {"holding": 1}}),
            SceneObject("cup", B),
            SceneObject("hat", C, relations={0: {"on": 1}}),
        ]
    )
    found = Scene(
        [
            SceneObject("man", (0.0, 0.0, 0.2, 0.15), relations={1: {LEFT_OF: 1, "holding": 0.9}, 2: {"holding": 1}}),
            SceneObject("cup", B),
            SceneObject("hat", (0.0, 0.5, 0.2, 0.59), relations={0: {"on": 1}}),  # IoU 0.45
        ]
    )
    other = Scene([SceneObject("cup", A, relations={1: {"on": 1}}), SceneObject("table", C)])
    lonely = Scene([SceneObject("sky", A)])
    scores = score((truth, found), (other, other), (lonely, Scene([])))
    assert scores["sgdet_recall@20"] == pytest.approx((25 + 100) / 2)
    assert scores["sgdet_mean_recall@20"] == pytest.approx((100 + 0 + 50) / 3)
    assert scores["sgdet_learned_recall@20"] == pytest.approx((100 / 3 + 100) / 2)
    assert scores["predcls_recall@20"] == pytest.approx((75 + 100) / 2)  # one relation for each pair


def test_map_and_attribute_accuracy_by_hand():
    truth = Scene(
        [SceneObject("cup", A, attributes={"red": 1, "tall": 1}), SceneObject("cup", B), SceneObject("hat", C)]
    )
    found = Scene([SceneObject("cup", box, c) for box, c in ((A, 0.9), (A, 0.8), (B, 0.7), (C, 0.6))])
    guess = Scene([SceneObject("cup", A, attributes={"red": 0.2, "blue": 0.3, "tall": 0.1}), *truth.objects[1:]])
    scores = score_graphs([match_graphs(truth, {"predcls": truth, "sgcls": guess, "sgdet": found})])
    assert scores["detection_map"] == pytest.approx(100 * ((1 + 2 / 3) / 2 + 0) / 2)
    assert scores["attribute_accuracy"] == 50
    assert scores["sgdet_recall@20"] is None


def random_graphs(rng):
    """A gold graph on a grid, and a prediction with moved boxes, wrong names and random relations."""
    cells = [(x / 4, y / 4, x / 4 + 0.2, y / 4 + 0.2) for x in range(4) for y in range(3)]
    truth = Scene([SceneObject(rng.choice("012"), box) for box in cells])
    found = Scene([])
    for node in truth.objects:
        box = tuple(side + rng.uniform(-0.04, 0.04) for side in node.box)
        found.objects.append(SceneObject(node.name if rng.random() < 0.8 else "3", box, rng.random()))
    for subject in range(12):
        for target in set(range(12)) - {subject}:
            found.objects[subject].relations[target] = {name: rng.random() for name in "012"}
            if rng.random() < 0.2:
                truth.objects[subject].relations[target] = {rng.choice("012"): 1.0}
    return truth, found


@pytest.mark.parametrize("k", [20, 50, 100])
def test_recall_equals_sgbench(k):
    sgbench = pytest.importorskip("sgbench", reason="`make test` installs it")
    images = [random_graphs(random.Random(seed)) for seed in range(20)]
    recalls = {False: [], True: []}
    for truth, found in images:
        matched = sgbench.match_instances(
            truth.boxes(), np.array(truth.names()), found.boxes(), np.array(found.names())
        )
        gold, ours = (np.array([(s, o, int(r)) for s, r, o in ranked_triplets(scene)]) for scene in (truth, found))
        for mean, values in recalls.items():
            values.append(sgbench.recall(k, mean, gold, sgbench.remap_triplets(matched, ours), 3))
    scores = score(*images)
    assert 0 < scores[f"sgdet_recall@{k}"] == pytest.approx(100 * np.mean(recalls[False]))
    assert scores[f"sgdet_mean_recall@{k}"] == pytest.approx(100 * np.nanmean(recalls[True], 0).mean())


def test_an_empty_box_fits_itself():
    truth = Scene([SceneObject("dot", (0.5, 0.5, 0.5, 0.5), relations={1: {"on": 1}}), SceneObject("wall", A)])
    assert score_graphs([match_graphs(truth, dict.fromkeys(TASKS, truth))])["predcls_recall@20"] == 100
