"""A typed graph whose links follow rules that vectors alone are slow to learn, for the second stage."""

import csv
import json
import os
import signal
from collections import defaultdict
from pathlib import Path

import numpy as np

import kglink
from tests.toy import WORDS, toy_trainer, write_table

PEOPLE, TOWNS, LANGUAGES = 400, 20, 8
SPLITS = ("train", "valid", "test")
SHORTLIST = 12


def write_towns(folder, other_test=False):
    """Two `parent` links make a `grandparent`, friends share a town, and a town mostly has one language."""
    folder, random = Path(folder), np.random.default_rng(0)
    people = [(f"p{n}", f"Person {n}", WORDS[n % TOWNS]) for n in range(PEOPLE)]
    write_table(folder / "people.csv", ["id", "name", "accent"], people)
    parent, everyone = random.permutation(PEOPLE), range(PEOPLE)
    kin = [(n, "grandparent", parent[parent[n]]) for n in everyone]
    kin += [(n, "friend", (n + TOWNS * step) % PEOPLE) for n in everyone for step in random.choice(9, 2) + 1]
    kin = [(f"p{h}", r, f"p{t}") for h, r, t in dict.fromkeys(kin)]
    speaks = [(f"p{n}", "speaks", f"l{(n % TOWNS + (random.random() < 0.1)) % LANGUAGES}") for n in everyone]
    tables = {"lives": {"train": [(f"p{n}", "lives in", f"t{n % TOWNS}") for n in everyone]}}
    for name, links, held_out in (("kin", kin, (420, 100)), ("speaks", speaks, (60, 60))):
        valid, test, train = np.split(np.array(links)[random.permutation(len(links))], np.cumsum(held_out))
        if other_test:  # Rivals of the validation answers, which a filter would hide.
            test = np.column_stack([valid[:, :2], np.roll(valid[:, 2], 1)])
        tables[name] = {"train": train.tolist(), "valid": valid.tolist(), "test": test.tolist()}
    tables["kin"]["train"] += [(f"p{n}", "parent", f"p{parent[n]}") for n in everyone]
    pairs = {
        "kin": {"head": "person", "tail": "person", "symmetric": ["friend"]},
        "speaks": {"head": "person", "tail": "language", "predict": "tail"},
        "lives": {"head": "person", "tail": "town"},
    }
    for name, splits in tables.items():
        for split, rows in splits.items():
            file = write_table(folder / f"{name}-{split}.csv", ["head", "relation", "tail"], rows)
            pairs[name][split] = file.name
    encoders = ["embedding", {"kind": "ngrams", "columns": ["accent"], "buckets": 211}]
    person = {"file": "people.csv", "name": "name", "encoders": encoders}
    config = {
        "entities": {"person": person, "town": {}, "language": {}},
        "pairs": pairs,
        "dim": 16,
        "train": {"epochs": 1, "batch_size": 512, "precision": "fp32", "rerank": {"shortlist": SHORTLIST}},
        "wandb": {"mode": "disabled"},
        "output": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


def train_towns(folder, *overrides, **data):
    trainer = toy_trainer(write_towns(folder, **data), *overrides)
    return trainer.model, trainer.train()


def read_links(folder, pair="*", split="*"):
    files = sorted(Path(folder).glob(f"{pair}-{split}.csv"))
    return [tuple(row) for file in files for row in list(csv.reader(file.read_text().splitlines()))[1:]]


def neighbours_in(links):
    """entity -> (relation, whether it is followed forwards, the other entity). `friend` has no direction."""
    found = defaultdict(set)
    for head, relation, tail in links:
        found[head].add((relation, True, tail))
        found[tail].add((relation, relation == "friend", head))
    return found


class NextDoor(kglink.Evidence):
    """A user's own source: proposes the entities whose numbers are multiples of `step` away."""

    names = {"distance": 0.0}  # noqa: RUF012

    def __init__(self, step=TOWNS, distances=None):
        self.step, self.distances = step, distances

    def fit(self, graph, world, pair):
        if (flag := Path(os.environ.get("KILL_IF_THERE", "nowhere"))).exists() and world.is_main:
            flag.unlink()
            os.kill(os.getpid(), signal.SIGKILL)
        return NextDoor(self.step, np.array([1, -1, 2, -2, 3, -3, 4, -4]))

    def propose(self, queries):
        ids = (queries.given[:, None] + self.step * self.distances) % PEOPLE
        if queries.pair.name != "kin":
            ids[:] = -1
        return ids, np.abs(self.distances)[:, None] * (ids >= 0)[..., None]

    def why(self, query, candidate):
        return [kglink.Reason("They live next door.", [])] if candidate in self.propose(query)[0] else []

    def save(self):
        return {"step": self.step, "distances": self.distances}

    @classmethod
    def load(cls, record):
        return cls(**record)
