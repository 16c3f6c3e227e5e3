"""The default models' architectures with random weights, for a machine that cannot download them.

Each function returns the parts to save into one folder: a model, and its tokenizer or processor.
"""

from itertools import islice, product
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import torch
import transformers
from tokenizers import ByteLevelBPETokenizer

from benchmarks.timing import DTYPE
from models.lxmert.tokenizer import collect_words

PROMPTS = Path(__file__).parents[1] / "models" / "pyramidcoder" / "prompts"
BERT_VOCABULARY = 30_524
_SMOLLM2 = {
    "vocab_size": 49_152,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
_QWEN3 = {
    "vocab_size": 151_936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
}
_ENDS = {"bos_token_id": 0, "eos_token_id": 0}
_MARKS = {
    "vision_start": "<|vision_start|>",
    "image": "<|image_pad|>",
    "vision_end": "<|vision_end|>",
    "video": "<|video_pad|>",
}
_CHAT = (
    "{% for m in messages %}[{{ m.role }}]{% for part in m.content %}{% if part.type == 'text' %}{{ part.text }}"
    "{% else %}<|vision_start|><|image_pad|><|vision_end|>{% endif %}{% endfor %}{% endfor %}[assistant]"
)

type Parts = tuple[transformers.PreTrainedModel, transformers.PreTrainedTokenizerBase | transformers.ProcessorMixin]


def _prompts() -> list[str]:
    return [path.read_text(encoding="utf-8") for path in sorted(PROMPTS.glob("*.toml"))]


def _byte_pairs() -> transformers.PreTrainedTokenizerBase:
    """Returns a tokenizer learned from the prompts, so that they are about as long as with the real one."""
    pieces = ByteLevelBPETokenizer()
    pieces.train_from_iterator(_prompts(), special_tokens=["<end>", *_MARKS.values()], show_progress=False)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=pieces._tokenizer, eos_token="<end>", pad_token="<end>"
    )


def _word_pieces(**options: Any) -> transformers.BertTokenizer:
    """Returns a tokenizer of BERT's size. Its made-up words are short, so that ten of them still count as an answer."""
    words = [*collect_words(_prompts()), "[MASK]"]
    fillers = ("".join(letters) for letters in product("qxz", *[ascii_lowercase] * 3))
    words += islice(fillers, BERT_VOCABULARY - len(words))
    return transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)}, **options)


def _llm(family: str, shape: dict[str, int]) -> Parts:
    config = transformers.AutoConfig.for_model(
        family, **shape, **_ENDS, max_position_embeddings=8192, tie_word_embeddings=True
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=DTYPE), _byte_pairs()


def smollm2() -> Parts:
    return _llm("llama", _SMOLLM2)


def qwen3() -> Parts:
    return _llm("qwen3", _QWEN3)


def shallow_qwen3_vl() -> Parts:
    """Has the real widths, but 2 of the 36 text layers and 3 of the 24 vision layers, so that a CPU can hold it."""
    tokenizer = _byte_pairs()
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}
    vision = {"depth": 3, "hidden_size": 1024, "intermediate_size": 4096, "out_hidden_size": 2560}
    config = transformers.AutoConfig.for_model(
        "qwen3_vl",
        text_config=_QWEN3 | _ENDS | {"num_hidden_layers": 2, "rope_parameters": rope},
        vision_config=vision | {"deepstack_visual_indexes": [0, 1]},
        tie_word_embeddings=True,
        **{f"{name}_token_id": tokenizer.convert_tokens_to_ids(mark) for name, mark in _MARKS.items()},
    )
    images = transformers.Qwen2VLImageProcessor(patch_size=16, size={"shortest_edge": 2**16, "longest_edge": 2**24})
    processor = transformers.Qwen3VLProcessor(
        images, tokenizer, transformers.Qwen3VLVideoProcessor(), chat_template=_CHAT
    )
    return transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16), processor


def blip() -> Parts:
    """The stock initialisation of its vision layers is all but zero, which would make every photo look the same."""
    config = transformers.BlipConfig(text_config={"num_attention_heads": 12}, vision_config={"initializer_range": 0.02})
    processor = transformers.BlipProcessor(transformers.BlipImageProcessor(), _word_pieces())
    return transformers.BlipForQuestionAnswering(config), processor


def minilm() -> Parts:
    config = transformers.BertConfig(
        vocab_size=BERT_VOCABULARY, hidden_size=384, intermediate_size=1536, num_hidden_layers=6
    )
    return transformers.BertModel(config), _word_pieces()


def owl_vit() -> Parts:
    processor = transformers.OwlViTProcessor(transformers.OwlViTImageProcessor(), _word_pieces(model_max_length=16))
    return transformers.OwlViTForObjectDetection(transformers.OwlViTConfig()), processor


def owlv2() -> Parts:
    model = transformers.Owlv2ForObjectDetection(transformers.Owlv2Config(vision_config={"image_size": 960}))
    for weights in (*model.box_head.parameters(), *model.class_head.parameters()):
        weights.data.normal_(std=0.02)  # the stock values saturate every box and score
    tokenizer = _word_pieces(model_max_length=16, model_input_names=["input_ids", "attention_mask"])
    return model, transformers.Owlv2Processor(transformers.Owlv2ImageProcessor(), tokenizer)
