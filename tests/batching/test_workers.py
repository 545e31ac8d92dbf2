"""Batches on their way from DataLoader workers, which a GPU has by default."""

import pickle
from dataclasses import asdict
from multiprocessing.reduction import ForkingPickler

import numpy as np
import psutil
import torch

import kglink
from kglink.batching.batch import LARGEST_COPIED


def test_only_large_tensors_take_a_file_descriptor(toy_graph):
    inputs = {"paper": {"image": np.ones((30, LARGEST_COPIED // 4), np.float32)}}
    batch = kglink.Collate(toy_graph, inputs)(next(iter(kglink.Sampler(toy_graph, 16))))
    before = psutil.Process().num_fds()
    sent = ForkingPickler.dumps(batch)
    assert psutil.Process().num_fds() - before < 6 and len(sent) < LARGEST_COPIED
    received = pickle.loads(sent)
    assert received.entities["paper"].inputs["image"].is_shared()
    torch.testing.assert_close(asdict(received), asdict(batch), rtol=0, atol=0)
