"""Writing a snapshot's saved runs with the imported kglink. A sample is a folder with a run and its data."""

import contextlib
import runpy
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import yaml
from typer.testing import CliRunner

import kglink
from kglink.cli import app
from tests.release.snapshots import HERE, read_yaml
from tests.toy import WORDS, tiny_transformer, write_table

# With under 32 items, 02dbb68 refuses the run's own config: it cuts the 32 automatic negatives only there.
ITEMS, TAGS = 35, 12
LINKS = {"head": "item", "tail": "item", "train": "train.csv", "valid": "valid.csv", "test": "test.csv"}
TAGGED = {"head": "item", "tail": "tag", "file": "tagged.csv"}
IDS = ["embedding"]

CONFIGS = {
    # Every setting that has an automatic value is left to it.
    "ids": {"entities": {"item": {}}, "pairs": {"links": LINKS}, "train": {}},
    "text": {
        "entities": {
            "item": {
                "file": "items.csv",
                "encoders": [
                    {"kind": "transformer", "model": "bert", "columns": ["text"], "dropout": 0.2},
                    {"kind": "embedding", "dropout": 0.4, "scale": 0.3},
                ],
            }
        },
        "pairs": {
            "links": LINKS | {"query": {"relations": {"next": WORDS[0], "like": WORDS[1]}, "neighbours": 2}}
        },
        "train": {
            "epochs": 3,
            "batch_size": 32,
            "accumulation": 2,
            "learning_rate": {"networks": 0.01, "transformer": 0.003},
            "warmup": 9,
            "decay": "cosine",
            "clip": 3.0,
            "weight_decay": 0.3,
        },
    },
    "custom": {
        "entities": {
            "item": {"encoders": [*IDS, {"kind": "parts:Waves", "dropout": 0.3}]},
            "tag": {},
        },
        "pairs": {
            "links": LINKS
            | {
                "scorers": [
                    {"encoders": IDS, "decoder": "parts:Biased", "normalize": False},
                    {"encoders": ["Waves"], "decoder": "mlp"},
                ]
            },
            "tagged": TAGGED | {"decoder": "rescal"},
        },
        "dim": 8,
        "train": {"epochs": 2, "batch_size": 32, "learning_rate": {"networks": 0.02}},
    },
}
# A signal stops these runs in the middle of an epoch, after so many logged steps. The others finish.
STOPS = {"ids": 8, "text": 6}
# What is added to the command when a run goes on.
OVERRIDES = {"custom": ["train.epochs=4"]}


def write_tables(config):
    """Items come in five groups. Most links stay in a group or lead to the next, so they can be learned."""
    random = np.random.default_rng(0)
    links = [
        (f"i{head}", relation, f"i{tail}")
        for head in range(ITEMS)
        for tail in range(ITEMS)
        for shift, relation in enumerate(["like", "next"])
        if head != tail and random.random() < (0.33 if tail % 5 == (head + shift) % 5 else 0.02)
    ]
    splits = np.split(random.permutation(links), [12, 24])
    for name, rows in zip(("valid", "test", "train"), splits, strict=True):
        write_table(f"{name}.csv", ["head", "relation", "tail"], rows)
    if "file" in config["entities"]["item"]:
        texts = [" ".join([WORDS[n % 5], *random.choice(WORDS, 1 + n % 7)]) for n in range(ITEMS)]
        write_table("items.csv", ["id", "text"], [(f"i{n}", text) for n, text in enumerate(texts)])
    if "tagged" in config["pairs"]:
        rows = [(f"i{n}", f"t{tag}") for n in range(ITEMS) for tag in (n % 5, 5 + n % (TAGS - 5))]
        write_table("tagged.csv", ["head", "tail"], rows)


def signal_after(records):
    """Send SIGTERM as that record is added to the history. A callback would show in the run's config."""

    def count(event, arguments):
        nonlocal records
        if event == "open" and str(arguments[0]).endswith("history.jsonl") and arguments[1] == "a":
            records -= 1
            if records == 0:
                signal.raise_signal(signal.SIGTERM)

    sys.addaudithook(count)


def write_sample(name, sample):
    config = CONFIGS[name] | {"wandb": {"mode": "disabled"}, "output": "run"}
    config["train"] = config["train"] | {"precision": "fp32", "log_every": 1}
    sample.mkdir(parents=True)
    with contextlib.chdir(sample):
        write_tables(config)
        if name == "text":
            tiny_transformer("bert")
        if name == "custom":
            shutil.copy(HERE / "custom_parts.py", "parts.py")
        write_yaml(Path("config.yaml"), config)
        write_yaml(Path("overrides.yaml"), OVERRIDES.get(name, []))
        if name in STOPS:
            signal_after(STOPS[name])
        with contextlib.suppress(kglink.Interrupted):
            result = CliRunner().invoke(app, ["train", "config.yaml"], catch_exceptions=False)
            assert result.exit_code == 0 and name not in STOPS, result.output
    run = sample / "run"
    write_yaml(run / "config.yaml", read_yaml(run / "config.yaml") | {"data_dir": "..", "output": "run"})
    (run / "report.html").unlink(missing_ok=True)
    for folder in sorted(run.rglob("*"), reverse=True):  # Git keeps no empty folders.
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def saved_scores(sample):
    """What the model of a finished run gives the test triples, and some of the other pair."""
    parts = runpy.run_path(str(sample / "parts.py"))
    custom = [parts["Waves"], parts["Biased"]]
    model = kglink.LinkPredictor.from_pretrained(sample / "run", custom=custom, device="cpu")
    rows = model.score(str(sample / "test.csv")) + model.score(
        [("i0", "tagged", "t0"), ("i7", "tagged", "t3")]
    )
    return [row["score"] for row in rows]


def write_yaml(path, values):
    path.write_text(yaml.safe_dump(values, sort_keys=False, allow_unicode=True), "utf-8")
