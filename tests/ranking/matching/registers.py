"""Two registers of people that overlap in part, with typos, blanks, relatives and other column names."""

import json
from pathlib import Path

import numpy as np

from tests.toy import write_table

PEOPLE, SHARED = 330, 210  # The first SHARED are in both. The others are in one each.
SPLITS = {"train": range(60), "valid": range(60, 100), "test": range(100, 160)}
SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]


def people():
    """The rows of both registers, by number. Every third person lives with the one before."""
    random, old, new = np.random.default_rng(0), {}, {}

    def word(size):
        return "".join(random.choice(SYLLABLES, size))

    def copied(text):
        place, draw = random.integers(len(text)), random.random()
        return "" if draw < 0.08 else text[:place] + text[place + 1 :] if draw < 0.3 else text

    for number in range(PEOPLE):
        if number % 3 != 2:
            last, street = word(3), f"{random.integers(1, 99)} {word(3)} road"
        first, (year, month, day) = word(3), random.integers([1940, 1, 1], [2000, 13, 29])
        if number < SHARED or number // 3 % 2:
            old[number] = (f"o{number}", f"{first} {last}", street, f"{year}-{month:02}-{day:02}")
        if number < SHARED or not number // 3 % 2:
            new[number] = (
                f"n{number}",
                f"{day}/{month}/{year}",
                copied(street),
                f"{copied(last)}, {first}".upper(),
            )
    return old, new


def write_registers(folder, splits=SPLITS, partner=lambda number: number, **changes):
    """The config. `partner` gives the tail that the test file has for a head."""
    (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
    old, new = people()
    write_table(folder / "old.csv", ["id", "name", "address", "born"], old.values())
    write_table(folder / "new.csv", ["id", "dob", "street", "person"], reversed(new.values()))
    pair = {"head": "old", "tail": "new", "one_to_one": True}
    for split, numbers in splits.items():
        rows = [(f"o{n}", f"n{partner(n) if split == 'test' else n}") for n in numbers]
        pair[split] = write_table(folder / f"{split}.csv", ["head", "tail"], rows).name
    config = {
        "entities": {"old": {"file": "old.csv"}, "new": {"file": "new.csv"}},
        "pairs": {"same": pair},
        "dim": 8,
        "output": str(folder / "run"),
        "wandb": {"mode": "disabled"},
    }
    (folder / "config.yaml").write_text(json.dumps(config | changes))
    return folder / "config.yaml"
