"""Random well-typed programs and random scenes, for property tests."""

from hypothesis import strategies as st

from vqa_core.language.grammar import COMPARISONS
from vqa_core.program import read_step
from vqa_core.scene import Scene, SceneObject

NAMES = ["cup", "cups", "table", "furniture", "man", "he", "dog", "living room", "sky", "zorb"]
VALUES = ["red", "dark blue", "wood", "large", "young", "male", "left", "top", "outdoors", "glimmery"]
RELATIONS = ["on", "wearing", "to the left of", "to the right of", "near", "orbiting"]
KINDS = ["", "color", "material", "hposition", "vposition", "gender", "place", "location", "name", "mood"]

names, values, relations, kinds = map(st.sampled_from, (NAMES, VALUES, RELATIONS, KINDS))


def steps(operation, argument=None):
    return st.builds(lambda *parts: (read_step(*parts),), operation, st.just("") if argument is None else argument)


def text(pattern, *parts):
    return st.builds(pattern.format, *parts)


def chain(*parts):
    return st.tuples(*parts).map(lambda found: sum(found, ()))


def one_of(*words):
    return st.sampled_from(words)


maybe_negated = values | text("not({})", values)
relation = text("{},{},{}", names | one_of("_"), relations | one_of("same color"), one_of("s", "o", "_"))
narrowing = steps(text("filter {}", kinds), maybe_negated) | steps(one_of("relate"), relation)
objects = chain(
    steps(one_of("select"), names | one_of("scene", "this")),
    st.lists(narrowing, max_size=2).map(lambda found: sum(found, ())),
)
verify = steps(text("verify {}", kinds), maybe_negated) | steps(one_of("verify rel"), relation)
simple_truth = chain(objects, verify | steps(one_of("exist")))
counted = chain(objects, steps(one_of("count")))
comparison = text("compare {}", one_of(*COMPARISONS))
yes_no_programs = st.one_of(
    simple_truth,
    chain(simple_truth, steps(one_of("not"))),
    chain(counted, steps(comparison, one_of("0", "2", "37"))),
    chain(counted, counted, steps(comparison)),
    chain(simple_truth, simple_truth | verify, steps(one_of("and", "or"))),
    chain(objects, steps(one_of("same", "different"), one_of("gender", "type"))),
    chain(objects, objects, steps(text("{} {}", one_of("same", "different"), kinds))),
)
programs = st.one_of(
    yes_no_programs,
    counted,
    chain(objects, steps(one_of("query"), kinds.filter(bool))),
    chain(objects, steps(text("choose {}", kinds), text("{}|{}", values, values))),
    chain(objects, steps(one_of("choose rel"), text("{},{}|{},s", names, relations, relations))),
    chain(objects, objects, steps(one_of("common", "choose taller", "choose less healthy", "choose odder"))),
)


@st.composite
def scenes(draw):
    """Boxes may be empty or leave the image."""
    count = draw(st.integers(0, 6))
    confidence, side = one_of(1.0, 0.8, 0.5, 0.1), one_of(-0.1, 0.0, 0.2, 0.45, 0.7, 1.0)
    nodes = []
    for _ in range(count):
        x, y, width, height = (draw(side) for _ in range(4))
        edges = st.dictionaries(st.integers(0, count - 1), st.dictionaries(relations, confidence, max_size=2))
        box = (x, y, x + abs(width), y + abs(height))
        attributes = draw(st.dictionaries(values, confidence, max_size=3))
        nodes.append(SceneObject(draw(names), box, draw(confidence), attributes, draw(edges)))
    return Scene(nodes, completeness=draw(one_of(1.0, 0.5, 0.0)))
