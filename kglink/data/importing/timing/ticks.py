"""Times as int64 that sort in the same order, which is how they travel in a spill."""

import numpy as np

NEVER = np.iinfo(np.int64).max  # A tick after every time.


def to_ticks(times: np.ndarray) -> np.ndarray:
    """float64 [n] -> int64 [n]."""
    return _flip_negatives(np.asarray(times, np.float64).view(np.int64))


def to_times(ticks: np.ndarray) -> np.ndarray:
    """int64 [n] -> float64 [n]."""
    return _flip_negatives(np.asarray(ticks, np.int64)).view(np.float64)


def _flip_negatives(bits: np.ndarray) -> np.ndarray:
    """The bits of floats rise with their size, so those of negative ones are in reverse order."""
    return np.where(bits < 0, bits ^ NEVER, bits)
