"""Runs one benchmark, or `all`. The last line of output is a JSON object with `speedup`."""

import json
import sys
from argparse import ArgumentParser
from importlib import import_module
from inspect import signature

from benchmarks.survey import BENCHMARKS, survey


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=["all", *BENCHMARKS])
    parser.add_argument(
        "--size", choices=("small", "full"), help="of the input; by default full, and for `all` its usual rows"
    )
    parser.add_argument("--seed", type=int, help="draws other inputs")
    parser.add_argument("--batches", type=int, help="how many different batches to time")
    parser.add_argument("--questions-per-image", type=int, help="for lxmert_eval")
    parser.add_argument("--compile", action="store_const", const=True, help="for LXMERT, as compile=true")
    parser.add_argument("--llm", help="a name on the hub, or a folder")
    parser.add_argument("--root", help="a GQA folder, whose train questions and photos replace the made-up ones")
    options = {key: value for key, value in vars(parser.parse_args()).items() if value is not None}
    name = options.pop("name")
    run = survey if name == "all" else getattr(import_module(f"benchmarks.{BENCHMARKS[name]}"), name)
    unknown = options.keys() - signature(run).parameters.keys()
    if unknown:
        parser.error(f"{name} has no --{min(unknown).replace('_', '-')}")
    result = {"benchmark": name, **run(**options)}
    print(json.dumps(result))
    sys.exit(1 if result.get("failed") else 0)


if __name__ == "__main__":
    main()
