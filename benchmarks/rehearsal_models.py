"""The architectures of `size=full` with random weights, saved as the hub would serve them.

The two 4B models have their real widths and vocabularies, but few layers: on a CPU each would take 16 GB.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from benchmarks.gqa_questions import NAMES
from models.lxmert.tokenizer import collect_words
from models.pyramidcoder import prompts

TEXT_LAYERS, VISION_LAYERS = 2, 3
"""Of 36 and 24."""
_QWEN = {"vocab_size": 151_936, "hidden_size": 2560, "intermediate_size": 9728, "num_hidden_layers": TEXT_LAYERS}
_QWEN |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128, "bos_token_id": 0, "eos_token_id": 0}
_MARKS = {"vision_start": "<|vision_start|>", "image": "<|image_pad|>"}
_MARKS |= {"vision_end": "<|vision_end|>", "video": "<|video_pad|>"}
_CHAT = (
    "{% for m in messages %}[{{ m.role }}]{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}{% endfor %}{% endfor %}[assistant]"
)


def _byte_pairs() -> Any:
    """Learned from the prompts, so that they are about as long as with the real tokenizer."""
    texts = [path.read_text(encoding="utf-8") for path in Path(prompts.__file__).parent.glob("*.toml")]
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(texts, special_tokens=["<end>", *_MARKS.values()], show_progress=False)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, eos_token="<end>", pad_token="<end>"
    )


def _word_pieces(**options: Any) -> Any:
    words = [*collect_words(NAMES), "[MASK]"]
    return transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)}, **options)


def _lxmert() -> list[Any]:
    return [transformers.LxmertForQuestionAnswering(transformers.LxmertConfig()), _word_pieces()]


def _llm() -> list[Any]:
    config = transformers.AutoConfig.for_model("qwen3", **_QWEN, tie_word_embeddings=True)
    return [transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16), _byte_pairs()]


def _vlm() -> list[Any]:
    tokenizer = _byte_pairs()
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}
    vision = {"depth": VISION_LAYERS, "hidden_size": 1024, "intermediate_size": 4096, "out_hidden_size": 2560}
    config = transformers.AutoConfig.for_model(
        "qwen3_vl",
        text_config=_QWEN | {"rope_parameters": rope},
        vision_config=vision | {"deepstack_visual_indexes": list(range(TEXT_LAYERS))},
        tie_word_embeddings=True,
        **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in _MARKS.items()},
    )
    images = transformers.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 2**16, "longest_edge": 2**24})
    return [
        transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16),
        transformers.Qwen3VLProcessor(images, tokenizer, transformers.Qwen3VLVideoProcessor(), chat_template=_CHAT),
    ]


def _owl() -> list[Any]:
    model = transformers.Owlv2ForObjectDetection(transformers.Owlv2Config(vision_config={"image_size": 960}))
    for weights in (*model.box_head.parameters(), *model.class_head.parameters()):
        weights.data.normal_(std=0.02)  # the stock values saturate every box and score
    tokenizer = _word_pieces(model_max_length=16, model_input_names=["input_ids", "attention_mask"])
    return [model, transformers.Owlv2Processor(transformers.Owlv2ImageProcessor(), tokenizer)]


_MAKERS = {"lxmert-base-uncased": _lxmert, "llm": _llm, "vlm": _vlm, "owl": _owl}


def write_models(folder: Path, names: Iterable[str] = tuple(_MAKERS)) -> None:
    """LXMERT's folder has the published name, from which a run knows that it has seen val."""
    torch.manual_seed(0)
    for name in names:
        for part in _MAKERS[name]():
            part.save_pretrained(folder / name)
    count = transformers.LxmertConfig().num_qa_labels
    (folder / "all_ans.json").write_text(json.dumps([*NAMES, *map(str, range(count))][:count]))
