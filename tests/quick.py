"""Waits that prove nothing, and that the tests would have in each of their hundreds of runs."""

import gc
import os


def spare_the_waits():
    """For a process that has imported its libraries."""
    os.fsync = _check_descriptor  # It guards against a power cut only. A killed process loses no write.
    gc.freeze()  # Or each full collection would search the million objects that the imports made.


def _check_descriptor(descriptor):
    os.fstat(descriptor)
