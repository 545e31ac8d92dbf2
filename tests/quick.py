"""Waits that prove nothing, and that the tests would have in each of their hundreds of runs."""

import gc
import os

import numpy as np


def spare_the_waits():
    """For a process that has imported its libraries."""
    # These guard against a power cut only. A killed process loses no write.
    os.fsync, np.memmap.flush = _check_descriptor, lambda array: None
    gc.freeze()  # Or each full collection would search the million objects that the imports made.


def _check_descriptor(descriptor):
    os.fstat(descriptor)
