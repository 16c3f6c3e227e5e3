"""Fits the scorer of relations to gold scene graphs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from vqa_core.executor.box_relations import BoxRelations, RelationText, pair_features, read_relation
from vqa_core.geometry import SIDEWAYS, Box, iou
from vqa_core.language.lexicon import Lexicon
from vqa_core.scene import Scene

HIDDEN_SIZE = 24
STEPS = 300
PULL_TO_ZERO = 1.5e-3
LEAST_EXAMPLES = 8
"""A relation with fewer edges does not count as learned."""
FALSE_PER_EDGE = 6
SIDEWAYS_SHARE = 0.05
"""Nine edges in ten are left or right, and would drown the others."""
BOX_NOISE = 0.06
"""A detector's box is off by about this share of its sides."""


class RelationExample(NamedTuple):
    text: RelationText
    subject: Box
    target: Box
    is_true: bool


def _edges(scene: Scene, lexicon: Lexicon) -> Iterator[tuple[RelationText, int, int]]:
    """Yields each edge as the scorer reads it, and again under each broader relation that it implies."""
    for subject, node in enumerate(scene.objects):
        for target, relations in node.relations.items():
            for relation in relations:
                for each in (relation, *lexicon.heads("entailed", relation)):
                    text = read_relation(each, lexicon)
                    ends = (target, subject) if text.is_swapped else (subject, target)
                    yield text._replace(is_swapped=False), *ends


def examples_in(scene: Scene, lexicon: Lexicon, rng: Random) -> Iterator[RelationExample]:
    """Yields each edge, and as many false ones that are made by giving one of its ends to another object.

    Most of those objects touch the other end, or have the name of the end that they replace. Nobody asks about a pair
    that is plainly unrelated: which of two men wears the hat is the choice that matters.
    """
    nodes = scene.objects
    boxes = np.array([node.box for node in nodes]).reshape(-1, 4)
    are_touching = iou(boxes, boxes) > 0
    edges = list(_edges(scene, lexicon))
    linked = {(subject, target) for text, subject, target in edges if text.relation not in SIDEWAYS}
    for text, *ends in edges:
        is_sideways = text.relation in SIDEWAYS
        if is_sideways and rng.random() > SIDEWAYS_SHARE:
            continue
        true_pairs = {(subject, target) for other, subject, target in edges if other == text} if is_sideways else linked
        for _ in range(FALSE_PER_EDGE):
            side = rng.randrange(2)
            others = [index for index in range(len(nodes)) if index not in ends]
            namesakes = [index for index in others if _are_alike(nodes[index].name, nodes[ends[side]].name, lexicon)]
            if not others:
                break
            false_ends = list(ends)
            neighbours = [index for index in others if are_touching[index, ends[1 - side]]]
            false_ends[side] = rng.choice(rng.choice([namesakes, neighbours, neighbours, others]) or others)
            if tuple(false_ends) not in true_pairs:
                yield RelationExample(text, nodes[ends[0]].box, nodes[ends[1]].box, is_true=True)
                yield RelationExample(text, nodes[false_ends[0]].box, nodes[false_ends[1]].box, is_true=False)


def _are_alike(name: str, other: str, lexicon: Lexicon) -> bool:
    return name == other or all("person" in {each, *lexicon.categories(each)} for each in (name, other))


def _both_ways(examples: Sequence[RelationExample], rng: np.random.Generator) -> Tensor:
    """Returns the features [2, examples, F] of each pair and of its reverse, with noise on the boxes."""
    pairs = np.array([[each.subject for each in examples], [each.target for each in examples]])
    sides = np.tile(pairs[..., 2:] - pairs[..., :2], 2)
    pairs += sides * rng.normal(0, BOX_NOISE, pairs.shape)
    return torch.tensor(pair_features(pairs, pairs[::-1]), dtype=torch.float32)


def fit_relations(scenes: Iterable[Scene], lexicon: Lexicon, seed: int = 0) -> BoxRelations:
    """Maximises the likelihood of true and false examples, under `BoxRelations.probabilities`."""
    scenes = list(scenes)
    rng = Random(seed)
    examples = [example for scene in scenes for example in examples_in(scene, lexicon, rng)]
    terms = sorted({term for example in examples for term in example.text.terms})
    has_term = torch.tensor([[term in each.text.terms for term in terms] for each in examples], dtype=torch.float32)
    is_true = torch.tensor([each.is_true for each in examples], dtype=torch.float32)
    features = _both_ways(examples, np.random.default_rng(seed))

    generator = torch.Generator().manual_seed(seed)
    hidden = torch.randn(features.shape[-1], HIDDEN_SIZE, generator=generator).mul(0.4).requires_grad_()
    bias = torch.randn(HIDDEN_SIZE, generator=generator).mul(0.4).requires_grad_()
    vectors = torch.zeros(len(terms), HIDDEN_SIZE, requires_grad=True)
    optimizer = torch.optim.Adam([hidden, bias, vectors], lr=0.03)
    for _ in range(STEPS):
        logits = (torch.tanh(features @ hidden + bias) * (has_term @ vectors)).sum(-1)
        against_the_rest = logits[0] - torch.nn.functional.softplus(logits[1])
        loss = torch.nn.functional.binary_cross_entropy_with_logits(against_the_rest, is_true)
        optimizer.zero_grad()
        (loss + PULL_TO_ZERO * (vectors.square().sum() + hidden.square().sum())).backward()
        optimizer.step()

    counts = Counter(text.relation for scene in scenes for text, _, _ in _edges(scene, lexicon))
    learned = frozenset(relation for relation, count in counts.items() if count >= LEAST_EXAMPLES)
    by_term = dict(zip(terms, vectors.detach().double().numpy(), strict=True))
    return BoxRelations(hidden.detach().double().numpy(), bias.detach().double().numpy(), by_term, learned)
