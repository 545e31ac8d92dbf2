"""Randomness as a function of keys, so that it is the same on every process and after a resume."""

import hashlib
import json
from typing import Any

import numpy as np


def digest(*parts: Any) -> str:
    """A short, stable name for JSON-like values."""
    return hashlib.blake2b(json.dumps(parts, default=str).encode(), digest_size=12).hexdigest()


def seed_of(*parts: Any) -> int:
    """A 63-bit seed for a purpose, such as `seed_of(seed, "negatives", step)`."""
    return int(digest(*parts), 16) >> 33


def scramble(values: np.ndarray, seed: int) -> np.ndarray:
    """Integers [...] -> uint64 [...] that look random; distinct integers stay distinct (SplitMix64)."""
    bits = values.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def uniform(values: np.ndarray, seed: int) -> np.ndarray:
    """Integers [...] -> a number in [0, 1) for each, whatever others are asked for with it."""
    return (scramble(values, seed) >> np.uint64(11)) / 2.0**53
