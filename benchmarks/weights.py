"""The pretrained models that the benchmarks use, or where one cannot be had, its architecture with random weights."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from tokenizers import ByteLevelBPETokenizer

from benchmarks.timing import DEVICE, DTYPE, ON_GPU
from models.lxmert.tokenizer import collect_words

SMALL_LLM, LARGE_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct", "Qwen/Qwen3-4B-Instruct-2507"
LLM = LARGE_LLM if ON_GPU else SMALL_LLM
BLIP, OWL, ENCODER = "Salesforce/blip-vqa-base", "google/owlvit-base-patch32", "sentence-transformers/all-MiniLM-L6-v2"
PROMPTS = Path(__file__).parents[1] / "models" / "pyramidcoder" / "prompts"
VLM = "HuggingFaceTB/SmolVLM-256M-Instruct"


def _prompts() -> list[str]:
    return [path.read_text(encoding="utf-8") for path in PROMPTS.glob("*.toml")]


def _llm(family: str, vocabulary: int, width: int, inner: int, layers: int, heads: int, key_heads: int) -> list[Any]:
    """Its tokenizer is learned from the prompts, so that they are about as long as with the real one."""
    (pieces := ByteLevelBPETokenizer()).train_from_iterator(_prompts(), special_tokens=["<end>"], show_progress=False)
    config = transformers.AutoConfig.for_model(
        family,
        **{"vocab_size": vocabulary, "hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers},
        **{"num_attention_heads": heads, "num_key_value_heads": key_heads, "max_position_embeddings": 8192},
        **{"bos_token_id": 0, "eos_token_id": 0, "tie_word_embeddings": True},
    )
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=pieces._tokenizer, eos_token="<end>")
    return [transformers.AutoModelForCausalLM.from_config(config, dtype=DTYPE), tokenizer]


def _bert_tokenizer() -> Any:
    words = [*collect_words(_prompts()), "[MASK]"]
    words += [f"word{number}" for number in range(30_524 - len(words))]
    return transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})


def _encoder() -> list[Any]:
    config = transformers.BertConfig(vocab_size=30_524, hidden_size=384, intermediate_size=1536, num_hidden_layers=6)
    return [transformers.BertModel(config), _bert_tokenizer()]


def _owl() -> list[Any]:
    (tokenizer := _bert_tokenizer()).model_max_length = 16
    processor = transformers.OwlViTProcessor(transformers.OwlViTImageProcessor(), tokenizer)
    return [transformers.OwlViTForObjectDetection(transformers.OwlViTConfig()), processor]


_RANDOM: dict[str, Callable[[], list[Any]]] = {
    SMALL_LLM: lambda: _llm("llama", 49_152, 576, 1536, 30, 9, 3),
    LARGE_LLM: lambda: _llm("qwen3", 151_936, 2560, 9728, 36, 32, 8),
    BLIP: lambda: [
        transformers.BlipForQuestionAnswering(transformers.BlipConfig(text_config={"num_attention_heads": 12})),
        transformers.BlipProcessor(transformers.BlipImageProcessor(), _bert_tokenizer()),
    ],
    OWL: _owl,
    ENCODER: _encoder,
}


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory(prefix="random-weights-")


def pretrained_or_random(name: str) -> str:
    """The name itself, or a folder that lasts as long as this process."""
    try:
        hf_hub_download(name, "config.json")
    except OSError:
        if name not in _RANDOM:
            raise
        torch.manual_seed(0)
        with DEVICE:
            parts = _RANDOM[name]()
        for part in parts:
            part.save_pretrained(Path(_scratch().name) / name)
        del parts, part
        if ON_GPU:
            torch.cuda.reset_peak_memory_stats()
        return str(Path(_scratch().name) / name)
    return name


def is_random(*names: str) -> bool:
    return any(name.startswith(_scratch().name) for name in names)


def described(*names: str) -> str:
    return ", ".join(name.rpartition("/")[2] + " (random)" * is_random(name) for name in names)
