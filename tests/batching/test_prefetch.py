import threading

import pytest
import torch

from kglink.batching.prefetch import prefetched
from kglink.errors import InputError

CPU = torch.device("cpu")


def test_the_next_batch_is_made_while_this_one_is_in_use():
    made = [threading.Event() for _ in range(3)]

    def batches():
        for number, event in enumerate(made):
            event.set()
            yield torch.tensor(number)

    items = prefetched(batches(), CPU)
    assert int(next(items)[0]) == 0
    assert made[1].wait(60) and not made[2].is_set()
    assert [int(batch) for _, batch in items] == [1, 2]


def test_the_thread_takes_the_gpu_of_its_process(monkeypatch):
    chosen, gpu = threading.local(), torch.device("cuda", 3)
    monkeypatch.setattr(torch.cuda, "set_device", lambda device: setattr(chosen, "device", device))
    monkeypatch.setattr(torch.cuda, "Stream", str)
    monkeypatch.setattr(torch.cuda, "current_stream", str)
    monkeypatch.setattr("kglink.batching.prefetch._copied", lambda *_: chosen.device)
    assert list(prefetched(iter(["batch"]), gpu)) == [("batch", gpu)]


def test_an_error_comes_in_its_turn():
    def batches():
        yield torch.tensor(0)
        raise InputError("a bad row")

    items = prefetched(batches(), CPU)
    assert int(next(items)[0]) == 0
    with pytest.raises(InputError, match="a bad row"):
        next(items)
