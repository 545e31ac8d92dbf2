"""A graph that trains in a few steps, for tests that need many runs."""

import json
import os
import signal
from pathlib import Path

import numpy as np

import kglink
from tests.toy import write_table

SIZE, GROUPS = 48, 6


def write_rings(folder, order=0, **pair):
    """Links stay within a group. Another `order` has the same splits, and numbers entities otherwise."""
    folder.mkdir(parents=True, exist_ok=True)
    links = [(h, "likes", t) for h in range(SIZE) for t in range(SIZE) if h != t and (h - t) % GROUPS == 0]
    links += [(h, "knows", t) for h, _, t in links if h < t]
    links = np.array([(f"e{h}", relation, f"e{t}") for h, relation, t in links])
    splits = np.split(np.random.default_rng(0).permutation(links), [60, 120])
    random = np.random.default_rng(order)
    write_table(folder / "things.csv", ["id"], [[f"e{n}"] for n in random.permutation(SIZE)])
    for split, rows in zip(("valid", "test", "train"), splits, strict=True):
        write_table(folder / f"{split}.csv", ["head", "relation", "tail"], random.permutation(rows))
    files = {split: f"{split}.csv" for split in ("train", "valid", "test")}
    config = {
        "entities": {"thing": {"file": "things.csv"}},
        "pairs": {"links": {"head": "thing", "tail": "thing", "symmetric": ["knows"]} | files | pair},
        "dim": 8,
        "train": {"max_steps": 6, "batch_size": 64, "precision": "fp32", "eval_every": 2},
        "wandb": {"mode": "disabled"},
        "output": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


class KillOnce(kglink.Callback):
    """Kills its process after the step that a file `kill-RUN` beside the run's folder names."""

    def on_step(self, trainer):
        flag = Path(trainer.args.output).with_name(f"kill-{trainer.args.output.name}")
        if flag.exists() and int(flag.read_text()) == trainer.step:
            flag.unlink()
            os.kill(os.getpid(), signal.SIGKILL)


class TopTwo(kglink.Metric):
    name = "top two"

    def of_ranks(self, ranks):
        return ranks <= 2
