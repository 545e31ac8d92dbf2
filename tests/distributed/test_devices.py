import pytest
import torch

from kglink.distributed.devices import CPU, Stopwatch, tf32

GPU, matmul = torch.device("cuda", 0), torch.backends.cuda.matmul


@pytest.mark.parametrize("allowed", [True, False])
@pytest.mark.parametrize("callers", [None, ("allow_tf32", True), ("fp32_precision", "tf32")])
def test_tf32_is_switched_and_put_back(allowed, callers):
    try:
        if callers:
            setattr(matmul, *callers)
        before = matmul.fp32_precision
        with tf32(CPU, allowed):
            assert matmul.fp32_precision == before
        with pytest.raises(ZeroDivisionError), tf32(GPU, allowed):
            assert (matmul.fp32_precision == "tf32") == allowed
            raise ZeroDivisionError
        assert matmul.fp32_precision == before
        assert callers or (matmul.allow_tf32, torch.get_float32_matmul_precision()) == (False, "highest")
    finally:
        matmul.allow_tf32, matmul.fp32_precision = False, "none"


def test_on_a_gpu_waiting_is_read_from_its_own_clock(monkeypatch):
    milliseconds = iter([0, 250, 1000, 1500])

    class Event:
        def __init__(self, enable_timing):
            self.is_done = False

        def record(self, stream):
            self.time = next(milliseconds)

        def synchronize(self):
            self.is_done = True

        def elapsed_time(self, other):
            assert other.is_done
            return other.time - self.time

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "current_stream", str)
    watch = Stopwatch(GPU)
    with watch.lap():  # Outside of a step, nothing is kept.
        pass
    watch.start()
    for _ in range(2):
        with watch.lap():
            pass
    assert (watch.stop(), watch.stop()) == (0.75, 0)
