import multiprocessing
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only there is forking safe")
def test_workers_are_forked_whatever_the_default(runs, tmp_path):
    """Any other start pickles the graph, which copies its mapped files into each worker."""
    trainer = runs.trainer(tmp_path, "train.workers=1", "train.max_steps=2")
    trainer.args.divide = lambda step, rank, processes: slice(None)  # It cannot be pickled.
    before = multiprocessing.get_start_method()
    multiprocessing.set_start_method("spawn", force=True)
    try:
        assert trainer.train()["train"]["steps"] == 2
    finally:
        multiprocessing.set_start_method(before, force=True)
