"""Batches on their way from DataLoader workers, which a GPU has by default."""

import multiprocessing
import pickle
from dataclasses import asdict
from multiprocessing.reduction import ForkingPickler

import numpy as np
import psutil
import torch

import kglink
from kglink.batching.batch import LARGEST_COPIED
from tests.faults import history
from tests.toy import toy_trainer, write_toy


def test_only_large_tensors_take_a_file_descriptor(toy_graph):
    inputs = {"paper": {"image": np.ones((30, LARGEST_COPIED // 4), np.float32)}}
    batch = kglink.Collate(toy_graph, inputs)(next(iter(kglink.Sampler(toy_graph, 16))))
    before = psutil.Process().num_fds()
    sent = ForkingPickler.dumps(batch)
    assert psutil.Process().num_fds() - before < 6 and len(sent) < LARGEST_COPIED
    received = pickle.loads(sent)
    assert received.entities["paper"].inputs["image"].is_shared()
    torch.testing.assert_close(asdict(received), asdict(batch), rtol=0, atol=0)


def test_the_same_workers_serve_every_epoch_and_mining_and_then_end(tmp_path):
    class Children(kglink.Callback):
        def on_step(self, trainer):
            seen.update(set(multiprocessing.active_children()) - others)

    config, seen, others, losses = write_toy(tmp_path), set(), set(multiprocessing.active_children()), []
    mining = ("train.batch_size=32", "train.negatives={uniform: 1, hard: 2}", "train.mining.every=3")
    for workers in (0, 2):
        trainer = toy_trainer(config, *mining, f"train.workers={workers}", f"output={tmp_path}/{workers}")
        trainer.callbacks = [Children()]
        trainer.train()
        losses.append([line["loss"] for line in history(tmp_path / str(workers))])
    assert losses[1] == losses[0] and len(losses[0]) == 8
    assert len(seen) == 2 and not any(worker.is_alive() for worker in seen)
