import numpy as np
import pytest

from vqa_core.geometry import gqa_left_edges, iou
from vqa_core.regions import match_regions, scene_from_regions
from vqa_core.scene import SceneObject

ANCHOR = (0.1, 0.1, 0.3, 0.3)


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ((0.4, 0.1, 0.6, 0.3), True),
        ((0.25, 0.15, 0.6, 0.9), True),
        ((0.56, 0.1, 0.7, 0.3), False),  # too far
        ((0.4, 0.2, 0.6, 0.4), False),  # half the height is not enough
        ((0.15, 0.1, 0.9, 0.3), False),  # starts before the anchor's centre
    ],
)
def test_gqas_rule_for_left(other, expected):
    assert gqa_left_edges(np.array([ANCHOR, other])).tolist() == [[False, expected], [False, False]]


def test_iou():
    boxes = np.array([(0, 0, 2, 2), (1, 0, 3, 2), (5, 5, 5, 5)])
    np.testing.assert_allclose(iou(boxes[:1], boxes), [[1, 1 / 3, 0]])


def test_a_scene_from_regions_has_labels_and_both_directions():
    boxes = np.float32([ANCHOR, (0.4, 0.1, 0.6, 0.3)])
    scene = scene_from_regions(boxes, [("cup", 1.0), ("jug", 0.2)], [("red", 0.5), ("tall", 0.0)])
    assert [(each.name, each.confidence, each.attributes, each.relations) for each in scene.objects] == [
        ("cup", 1.0, {"red": 0.75}, {1: {"to the left of": 1.0}}),
        ("jug", 0.6, {"tall": 0.5}, {0: {"to the right of": 1.0}}),
    ]


def test_nodes_are_matched_to_regions_by_overlap():
    regions = np.float32([(0.5, 0.5, 0.9, 0.9), (0.11, 0.1, 0.3, 0.3), (0.1, 0.1, 0.36, 0.3)])
    assert match_regions([SceneObject("cup", ANCHOR), SceneObject("jug", (0.5, 0.5, 0.6, 0.6))], regions) == [1]
