"""Padding, and the busiest process's share of the tokens, when MiniLM trains on long-tailed lengths."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.running import MINILM, train, write_config

TEXTS, STEPS = 1000, 15
WORDS = ["the", "river", "green", "walks", "under", "house", "light", "seven", "stone", "music"]


def measure(folder: Path, wn18rr: Path) -> dict[str, Any]:
    random = np.random.default_rng(0)
    lengths = random.lognormal(3, 1, TEXTS).astype(int).clip(1, 510)
    pd.DataFrame({"id": range(TEXTS), "text": [" ".join(random.choice(WORDS, n)) for n in lengths]}).to_csv(
        folder / "texts.csv", index=False
    )
    pd.DataFrame(random.integers(0, TEXTS, (5000, 2)), columns=["head", "tail"]).to_csv(
        folder / "links.csv", index=False
    )
    config = {
        "entities": {
            "text": {
                "file": "texts.csv",
                "encoders": [{"kind": "transformer", "model": MINILM, "max_tokens": 512, "dropout": 0}],
            }
        },
        "pairs": {"links": {"head": "text", "tail": "text", "train": "links.csv"}},
        "train": {"batch_tokens": 8192, "max_steps": STEPS, "log_every": 1},
    }
    _, history = train(2, write_config(folder, config))
    padding, busiest = [r["padding"] for r in history], [2 * max(r["share"]) - 1 for r in history]
    return {
        "words": {"median": int(np.median(lengths)), "longest": int(lengths.max())},
        "padding": {"mean": round(np.mean(padding), 3), "worst_step": round(max(padding), 3)},
        "busiest_over_mean": {"mean": round(np.mean(busiest), 3), "worst_step": round(max(busiest), 3)},
    }
