"""`generation`'s job on llama.cpp's server, with the same threads. For Llama models only."""

import json
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.generation import NEW_TOKENS, race_writers
from benchmarks.timing import HAS_BF16, ON_GPU, Result
from benchmarks.weights import SMALL_LLM, pretrained_or_random
from models.llm.engine import Draw, Tokens
from models.runtime.hub import load_pretrained

SLOTS, SLOT_TOKENS = 48 if ON_GPU else 4, 1536
"""On a CPU, one slot is slower, and 12 are no faster."""
WEIGHTS = gguf.GGMLQuantizationType.BF16 if HAS_BF16 else gguf.GGMLQuantizationType.Q8_0
"""On a CPU that has bf16, it reads prompts twice as fast in that as in Q8_0."""
_open = build_opener(ProxyHandler({})).open


def _write_vocabulary(writer: gguf.GGUFWriter, name: str, size: int) -> None:
    """Prompts are sent as token ids, but the server wants a tokenizer all the same."""
    core = json.loads(load_pretrained(AutoTokenizer, name).backend_tokenizer.to_str())["model"]
    tokens = {index: token for token, index in core["vocab"].items()}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("default")
    # Plain names, so that the server takes none of them for the end of a text.
    writer.add_token_list([tokens.get(index, f"unused{index}").replace("<|", "<_") for index in range(size)])
    writer.add_token_merges([" ".join(pair) for pair in core["merges"]])
    writer.add_eos_token_id(size - 1)


def _write_gguf(name: str, path: Path) -> None:
    model = load_pretrained(AutoModelForCausalLM, name, dtype=torch.float32)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    if config.model_type != "llama":
        sys.exit(f"{name} is not a Llama model.")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    _write_vocabulary(writer, name, config.vocab_size)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, weights in model.state_dict().items():
        if key.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, transformers halves
            weights = weights.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        kind = WEIGHTS if weights.ndim > 1 else None
        values = gguf.quants.quantize(weights.numpy(), kind) if kind else weights.numpy()
        writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)) or key, values, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def _serving(program: str, model: Path, slots: int) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--port {port} -t {torch.get_num_threads()} -np {slots} -c {slots * SLOT_TOKENS} -ngl {99 * ON_GPU}"
    options += " --host 127.0.0.1 --log-disable"
    options += " -fa off -ctk bf16 -ctv bf16" if HAS_BF16 and not ON_GPU else ""  # the fastest on such a CPU
    with subprocess.Popen([program, "-m", model, *options.split()]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), _open(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/completion"
        finally:
            server.terminate()


def llama_cpp(size: str = "full", seed: int = 0, llm: str | None = None, slots: int = SLOTS) -> Result:
    program = shutil.which("llama-server") or sys.exit("This needs llama.cpp's llama-server on the PATH.")
    name = llm or pretrained_or_random(SMALL_LLM)
    reused: list[int] = []

    def complete(draw: Draw) -> Tokens:
        body: dict[str, Any] = {"prompt": draw.prompt, "n_predict": NEW_TOKENS, "temperature": 0, "return_tokens": True}
        with _open(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as stream:
            reply = json.load(stream)
        reused.append(reply["timings"]["cache_n"])
        return tuple(reply["tokens"])

    with TemporaryDirectory() as folder, ThreadPoolExecutor(slots) as pool:
        _write_gguf(name, path := Path(folder) / "model.gguf")
        with _serving(program, path, slots) as url:
            result = race_writers(name, lambda draws: list(pool.map(complete, draws)), size, seed)
    assert median(reused[2:]), "its prompt cache was not hit"
    return result | {
        "baseline": f"llama.cpp's server in {WEIGHTS.name}, {slots} slots",
        "cached_tokens": median(reused[2:]),
    }
