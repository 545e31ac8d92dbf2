"""Make the sample of the current format: `python -m tests.formats.make`, from the repository's root.

A sample is a small finished run with its data, and what the kglink that wrote it predicted and how it went
on training. Run this when a `FORMAT_VERSION` is raised. The samples of released versions are never remade.
"""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import yaml
from transformers import BertModel

from kglink import LinkPredictor
from kglink.model import saving
from kglink.support.files import read_json, write_json
from kglink.training.run import checkpoints
from tests.faults import history
from tests.toy import tiny_transformer, toy_trainer, write_toy

SAVED_STEPS, MORE_STEPS = 9, 4
SETTINGS = ["dim=8", "train.negatives.hard=2", "train.mining.every=100", f"train.max_steps={SAVED_STEPS}"]
CALIBRATED = [
    "pairs.wrote.valid=[wrote-valid.csv, wrote-test.csv]",
    "pairs.wrote.test=null",
    "train.mix.paths=3",
]
TRIPLES = [("a1", "led", "p2"), ("p3", "about", "t4"), ("p5", "like", "p0"), ("a0", "advises", "a7")]


def predictions(sample):
    """A new text makes the saved encoders run; the others use the saved vectors."""
    model = LinkPredictor.from_pretrained(sample / "run", device="cpu")
    scored = model.score(TRIPLES)
    model.add_entities("topic", pa.table({"id": ["new"], "label": ["baran kodil"]}))
    ranked = model.predict(head="p3", relation="about", top_k=99, include_known=True)
    return {
        "scores": [row["score"] for row in scored],
        "probabilities": [row["probability"] for row in scored if row["probability"] is not None],
        "candidates": {row["tail"]: row["score"] for row in ranked},
    }


def continued_losses(sample, scratch):
    """Extend a copy of the run. That needs its weights, its optimiser, its position and its mined lists."""
    with contextlib.chdir(shutil.copytree(sample, scratch / "copy")):
        metrics = toy_trainer("config.yaml", f"train.max_steps={SAVED_STEPS + MORE_STEPS}").train()
        assert metrics["train"]["resumed_from"] == SAVED_STEPS
        return [line["loss"] for line in history("run")[SAVED_STEPS:]]


def write_run(sample):
    """Paths are relative to the sample, and the config has every setting of training as it was used."""
    with contextlib.chdir(sample):
        bert = BertModel.from_pretrained(tiny_transformer("bert"), num_hidden_layers=1)
        bert.save_pretrained("bert")  # With one layer, as the sample holds its weights six times.
        toy_trainer(write_toy(".", "bert"), *SETTINGS, *CALIBRATED).train()
        config = yaml.safe_load(Path("run/config.yaml").read_text("utf-8"))
        config |= {"data_dir": ".", "output": "run"}
        Path("config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), "utf-8")


def trim(run):
    """Keep the model, and the last checkpoint with what it refers to. Git keeps no empty folders."""
    for name in ("config.yaml", "report.html", "metrics.json", ".lock", ".place"):
        (run / name).unlink()
    last = max(run.glob("checkpoints/step-*"))
    progress = read_json(last / "manifest.json")["progress"]
    for entry in list(last.parent.iterdir()):
        if entry.is_dir() and entry.name not in (last.name, progress["best"], progress["mined"]):
            shutil.rmtree(entry)
    for folder in sorted(run.rglob("*"), reverse=True):
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()


def current_sample():
    name = f"model-{saving.FORMAT_VERSION}-checkpoint-{checkpoints.FORMAT_VERSION}"
    return Path(__file__).resolve().parent / name


def main():
    sample = current_sample()
    shutil.rmtree(sample, ignore_errors=True)
    sample.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KGLINK_CACHE"] = str(Path(scratch) / "cache")
        write_run(sample)
        trim(sample / "run")
        expected = predictions(sample) | {"losses": continued_losses(sample, Path(scratch))}
    write_json(sample / "expected.json", expected)


if __name__ == "__main__":
    main()
