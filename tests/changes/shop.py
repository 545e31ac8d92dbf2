"""A shop's log, in which a user keeps to one genre and often buys again what they bought lately."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import yaml

from tests.toy import WORDS, toy_trainer, write_table

USERS, ITEMS, GENRES = 60, 90, 3  # User and item n belong to the genre n % 3.
VALID, TEST, END = 28, 36, 42  # Days.


def day(number):
    return (date(2024, 1, 1) + timedelta(number)).isoformat()


def shop_log(seed=0):
    """Each pair's events: a user, a relation, an item and a day. The last users only come in the end."""
    random, buys, likes = np.random.default_rng(seed), [], {}
    for today in range(END):
        for user in random.choice(USERS - 6 * (today < VALID), 40).tolist():
            own = [item for buyer, _, item, _ in buys[-200:] if buyer == user]
            fresh = user % GENRES + GENRES * int(random.integers(ITEMS // GENRES))
            item = own[-1] if own and random.random() < 0.6 else fresh
            buys.append((user, "rents" if random.random() < 0.3 else "buys", item, today))
            if random.random() < 0.5:
                likes.setdefault((user, fresh), (user, "likes", fresh, today))
    return {"buys": list(dict.fromkeys(buys)), "likes": list(likes.values())}


def write_shop(folder, log=None, **changes):
    """Returns the config. `buys` repeats and rolls, `likes` does neither, and `kind` has no times."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "users.csv", ["id"], [(f"u{n}",) for n in range(USERS)])
    titles = [(f"i{n}", f"{WORDS[n % GENRES]} {WORDS[3 + n % 25]}") for n in range(ITEMS)]
    write_table(folder / "items.csv", ["id", "title"], titles)
    write_table(folder / "kind.csv", ["head", "tail"], [(f"i{n}", f"g{n % GENRES}") for n in range(ITEMS)])
    pairs = {}
    for name, events in (log or shop_log()).items():
        rows = [(f"u{user}", relation, f"i{item}", day(today)) for user, relation, item, today in events]
        write_table(folder / f"{name}.csv", ["head", "relation", "tail", "when"], rows)
        pairs[name] = {"head": "user", "tail": "item", "file": f"{name}.csv", "time": "when"}
        pairs[name] |= {"split": {"by": "time", "valid": day(VALID), "test": day(TEST)}}
    pairs["buys"] |= {"repeats": True}
    pairs["likes"] |= {"predict": "tail"} | changes
    pairs["kind"] = {"head": "item", "tail": "genre", "train": "kind.csv", "predict": "tail"}
    encoders = [{"kind": "embedding"}, {"kind": "ngrams", "columns": ["title"], "buckets": 211}]
    config = {
        "entities": {
            "user": {"file": "users.csv"},
            "item": {"file": "items.csv", "encoders": encoders},
            "genre": {},
        },
        "pairs": pairs,
        "dim": 16,
        "train": {
            "epochs": 30,
            "eval_epochs": 30,
            "batch_size": 256,
            "precision": "fp32",
            "rerank": {"shortlist": 30},
        },
        "wandb": {"mode": "disabled"},
        "output": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return folder / "config.yaml"


def train_shop(folder, *overrides, **arguments):
    toy_trainer(write_shop(folder, **arguments), *overrides).train()
    return Path(folder) / "run"
