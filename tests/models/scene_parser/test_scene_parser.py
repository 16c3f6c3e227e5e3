import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

from lightning_modules.scene_parser.detector_choice import owl_settings
from lightning_modules.scene_parser.module import SceneParser
from models.scene_parser.agcn import Attention, Edges, GraphConvolution
from models.scene_parser.frequency import FrequencyPrior
from models.scene_parser.pairs import DUPLICATE_IOU, best_pairs, layouts
from models.scene_parser.vocabulary import SceneVocabulary
from models.vision.owl import OwlDetector
from tests import tiny_models
from vqa_core.errors import InputError
from vqa_core.question import ImageSample
from vqa_core.scene import Scene, SceneObject


def crowded_boxes(images, nodes):
    corners = torch.rand(images, nodes, 2) * 0.2
    return torch.cat([corners, corners + 0.6], -1)


def test_pair_nms_equals_a_greedy_loop():
    torch.manual_seed(0)
    boxes, scores = crowded_boxes(6, 9), torch.randn(6, 9, 9)
    is_pair = ~torch.eye(9, dtype=torch.bool).expand(6, 9, 9) & (torch.rand(6, 9, 9) < 0.9)
    subjects, objects, kept = best_pairs(scores, is_pair, layouts(boxes)[..., 0], 40)
    for image in range(6):
        alike, expected = box_iou(boxes[image], boxes[image]) > DUPLICATE_IOU, []
        for s, o in sorted(is_pair[image].nonzero().tolist(), key=lambda p: -scores[image, p[0], p[1]])[:40]:
            if not any(alike[s, s2] and alike[o, o2] for s2, o2 in expected):
                expected.append([s, o])
        assert torch.stack([subjects[image], objects[image]], 1)[kept[image]].tolist() == expected
        assert 1 < len(expected) < 40


def test_the_agcn_equals_a_loop_over_its_edges():
    torch.manual_seed(0)
    attention, convolution = Attention(8), GraphConvolution(8, 8)
    for parameter in convolution.parameters():
        torch.nn.init.normal_(parameter)
    nodes, pairs, ends = torch.randn(4, 8), torch.randn(4, 8), [(0, 1), (0, 2), (2, 0), (0, 3)]
    is_pair = ~torch.eye(4, dtype=torch.bool)
    edges = Edges(*torch.tensor([ends]).unbind(-1), torch.tensor([[True, True, True, False]]), is_pair[None])
    to_nodes, to_pairs = convolution(nodes[None], pairs[None], edges, attention(nodes[None], pairs[None], edges))

    def weights(target, sources):
        return attention.score((attention.target(target) + attention.source(sources))[None])[0].softmax(0)

    for node in range(4):
        groups = [nodes[is_pair[node]], *(pairs[[k for k in range(3) if ends[k][end] == node]] for end in (0, 1))]
        heard = torch.cat([weights(nodes[node], group) @ group for group in groups])
        torch.testing.assert_close(to_nodes[0, node], convolution.to_nodes(heard))
    for pair, (s, o) in enumerate(ends):
        sent = torch.stack([convolution.to_pairs(nodes[s])[:8], convolution.to_pairs(nodes[o])[8:]])
        torch.testing.assert_close(to_pairs[0, pair], weights(pairs[pair], nodes[[s, o]]) @ sent)


def test_the_prior_leaves_an_images_own_relations_out():
    rng = np.random.default_rng(0)
    graphs = [(rng.integers(3, size=5), rng.integers(4, size=(5, 5))) for _ in range(300)]
    everything, others = FrequencyPrior(3, 4), FrequencyPrior(3, 4)
    everything.count(graphs)
    others.count(graphs[1:])
    classes, relations = (torch.from_numpy(part)[None] for part in graphs[0])
    is_pair = ~torch.eye(5, dtype=torch.bool)[None]
    expected = others(classes, is_pair)
    torch.testing.assert_close(everything(classes, is_pair, relations), expected, atol=1e-4, rtol=0)
    assert (everything(classes, is_pair) - expected).abs().max() > 1e-3
    assert expected.exp().sum(-1) == pytest.approx(torch.ones(1, 5, 5), abs=1e-5)


@pytest.mark.parametrize("family", ["owlvit", "owlv2"])
@torch.no_grad()
def test_frozen_owl_gives_the_boxes_and_scores_of_the_whole_model(family, tmp_path):
    name, photo = tiny_models.save_owl(tmp_path / "owl", family), Image.new("RGB", (64, 48), "teal")
    photo.save(tmp_path / "photo.png")
    whole = OwlDetector(name, threshold=0.0)
    ((features, boxes),) = whole.encode([photo])
    boxes = boxes / torch.tensor(photo.size * 2)
    gold = Scene([SceneObject(each, tuple(boxes[5].tolist())) for each in ("cube", "ball")])
    scenes = [gold, *[Scene(gold.objects[:1])] * 3]
    words = SceneVocabulary.of(scenes, names=2, attributes=1, relations=1, sideways=False)
    stored, start, size = owl_settings(name, words.names, scenes)
    graph = {"width": 8, "layers": 1, "pairs": 8, "dropout": 0.0, "prior": "bias", "by_category": True}
    options = {"file_extractor": None, "max_objects": 6, "learn_left_right": False, "lr": 0.0, "weight_decay": 0.0}
    parser = SceneParser(
        words=words.words(), detector=stored, start=start, graph=graph | {"feature_size": size}, **options
    )

    ((found, at_gold),) = parser.read_photos(
        parser.photo_collator()([ImageSample("", (tmp_path / "photo.png",), gold)])
    )
    patches = torch.cdist(torch.from_numpy(found.features), features).argmin(1)
    assert 1 < len(patches) <= 6
    np.testing.assert_allclose(found.boxes, boxes[patches], atol=1e-3)
    np.testing.assert_allclose(at_gold.features, features[[5, 5]], atol=1e-3)
    expected = whole.scores(features, words.names).logit() + 0.5 * (torch.tensor([4, 1]) / 2.5).log()
    torch.testing.assert_close(parser.detector.classify(features)[:, :-1], expected, atol=1e-3, rtol=0)


def test_another_kind_of_model_is_no_owl(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="is a bert model, not OWL-ViT"):
        owl_settings(str(tmp_path), ["cube"], [])
