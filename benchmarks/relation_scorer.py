"""Fits the built-in scorer of relations to the training split's gold graphs, and writes it into the source.

python -m benchmarks.relation_scorer DIR
"""

from argparse import ArgumentParser
from pathlib import Path

from datamodules.gqa import GQA
from datamodules.splits import Split
from models.hybrid.relation_fitting import fit_relations
from vqa_core.executor import Executor
from vqa_core.executor.box_relations import BUILT_IN

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    graphs = Split(GQA(parser.parse_args().folder), "train").graphs
    scorer = fit_relations((graphs[key] for key in sorted(graphs)), Executor().lexicon)
    scorer.save(BUILT_IN)
    print(f"Learned from {len(graphs):,} graphs: {', '.join(sorted(scorer.learned))}.")
