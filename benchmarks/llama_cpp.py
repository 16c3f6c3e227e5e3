"""`generation`'s job on llama.cpp's server, with the same weights, precision and threads. For Llama models only."""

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
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import gguf
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.generation import NEW_TOKENS, Generation
from benchmarks.timing import DTYPE, ON_GPU, Result, clock
from benchmarks.weights import SMALL_LLM, pretrained_or_random
from models.hub import load_pretrained
from models.llm.engine import Tokens

SLOTS, SLOT_TOKENS = 36 if ON_GPU else 3, 2560
"""On two cores, it writes as many tokens a second with 1, 4 or 9 slots."""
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
        kind = gguf.GGMLQuantizationType.BF16 if weights.ndim > 1 and torch.bfloat16 == DTYPE else None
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
    precision = "bf16" if torch.bfloat16 == DTYPE else "f32"
    options = f"--port {port} -t {torch.get_num_threads()} -np {slots} -c {slots * SLOT_TOKENS} -ngl {99 * ON_GPU}"
    options += f" -ctk {precision} -ctv {precision} --host 127.0.0.1 --log-disable"
    options += "" if ON_GPU else " -fa off"  # on a CPU, its flash attention is slower, and changes some tokens
    with subprocess.Popen([program, "-m", model, *options.split()]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), _open(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/completion"
        finally:
            server.terminate()


def _complete(url: str, prompts: list[Tokens], slots: int) -> list[Tokens]:
    def one(prompt: Tokens) -> Tokens:
        body: dict[str, Any] = {"prompt": prompt, "n_predict": NEW_TOKENS, "temperature": 0, "return_tokens": True}
        with _open(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as reply:
            return tuple(json.load(reply)["tokens"])

    with ThreadPoolExecutor(slots) as pool:
        return list(pool.map(one, prompts))


def llama_cpp(size: str = "full", seed: int = 0, llm: str | None = None) -> Result:
    """Every slot has read the prompts' shared start before the clock starts, as our engine has."""
    program = shutil.which("llama-server") or sys.exit("This needs llama.cpp's llama-server on the PATH.")
    ours = Generation(name := llm or pretrained_or_random(SMALL_LLM), size, seed)
    slots = min(SLOTS, len(ours.prompts))
    with TemporaryDirectory() as folder:
        _write_gguf(name, path := Path(folder) / "model.gguf")
        with _serving(program, path, slots) as url:
            _complete(url, ours.warm_up[:slots], slots)
            return ours.against(f"llama.cpp's server, {slots} slots", *clock(_complete, url, ours.prompts, slots))
