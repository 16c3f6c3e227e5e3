"""Runs one benchmark. The last line of output is a JSON object with `speedup`."""

import json
from argparse import ArgumentParser
from importlib import import_module

import torch

BENCHMARKS = {
    "data": "benchmarks.data",
    "lxmert_eval": "benchmarks.lxmert",
    "lxmert_train": "benchmarks.lxmert",
    "relation_train": "benchmarks.scene_parser",
    "generation": "benchmarks.generation",
    "pyramidcoder": "benchmarks.pyramidcoder",
}

if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=BENCHMARKS)
    parser.add_argument("--batches", type=int, help="how many different batches to time")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--size", choices=("full", "small"), help="of the model for relation_train, and of the set for data"
    )
    parser.add_argument("--llm", help="a name on the hub or a folder, for generation and pyramidcoder")
    parser.add_argument("--examples", choices=("retrieved", "fixed"), help="for pyramidcoder")
    parser.add_argument("--no-onednn", action="store_true", help="use the same matrix kernels on both sides")
    options = {key: value for key, value in vars(parser.parse_args()).items() if value is not None}
    name = options.pop("name")
    torch.backends.mkldnn.set_flags(not options.pop("no_onednn"))
    print(json.dumps({"benchmark": name, **getattr(import_module(BENCHMARKS[name]), name)(**options)}))
