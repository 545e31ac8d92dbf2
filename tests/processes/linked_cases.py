"""Runs under `accelerate launch`: trains the toy graph with `neighbours`, and writes down what came of it.

linked_cases.py CONFIG RESULTS
"""

import pickle
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np

import kglink
from kglink.ranking import linked
from tests.linked_toy import plain_vectors
from tests.processes.cases import train, whole

CASES = {
    "plain": [],
    "pieces": ["train.accumulation=3"],
    "one has all": ["train.divide=tests.processes.cases:all_to_the_last", "train.negatives.uniform=0"],
    "resumed": [],  # The test has put an interrupted run of one process into its folder.
}


def vectors_of(run):
    """Those of a loaded model's papers, by each way to compute them."""
    model = kglink.LinkPredictor.from_pretrained(run, distributed=True)
    arguments = model, model.graph, "paper", "neighbours"
    with model.catalogue() as catalogue, patch.object(linked, "CPU_NUMBERS", 20 * model.dim):
        return {
            "saved": whole(catalogue.of_encoder("paper", "neighbours")),
            "in blocks": whole(linked.encode_all_linked(*arguments, catalogue.vectors)),
            "by id": linked.encode_linked(*arguments, np.arange(30), catalogue.vectors),
            "plain": plain_vectors(model, "paper"),
        }


if __name__ == "__main__":
    config, results, world = sys.argv[1], Path(sys.argv[2]), kglink.World.launched()
    found = {name: train(config, results / name, overrides) for name, overrides in CASES.items()}
    found |= {"processes": world.size, "vectors": vectors_of(results / "plain")}
    (results / f"{world.rank}.pickle").write_bytes(pickle.dumps(found))
