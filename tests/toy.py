"""A small typed graph and a small real transformer, for tests."""

import csv
from pathlib import Path

import numpy as np
import yaml

WORDS = [f"{a}{b}" for a in ("ba", "ko", "mi", "su", "te", "lo") for b in ("ran", "dil", "mok", "pes", "vut")]
TRAINING_TRIPLES = 97  # At 16 or 32 a step, the last has 1: fewer than there are processes.


def tiny_transformer(folder, dropout=0.0):
    """A two-layer BERT with random weights that knows `WORDS`."""
    import torch
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = Path(folder)
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    BertTokenizer(vocab={word: number for number, word in enumerate(vocabulary)}).save_pretrained(folder)
    config = BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=128,
        hidden_dropout_prob=dropout,
        attention_probs_dropout_prob=dropout,
        initializer_range=0.3,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        BertModel(config).save_pretrained(folder)
    return folder


def write_table(path, header, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def write_toy(folder, transformer=None):
    """Papers, authors and topics. Returns the path of a config; without a `transformer`, n-grams read texts.

    `advises` is so rare that most processes get none of it, and papers 0 and 1 have the same text.
    """
    folder, random = Path(folder), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)

    def text():
        return " ".join(random.choice(WORDS, 1 + int(random.pareto(1.2) * 3) % 24))

    titles = [text() for _ in range(30)]
    titles[1] = titles[0]
    write_table(
        folder / "papers.csv",
        ["id", "title", "year"],
        [(f"p{n}", t, 1990 + n % 9) for n, t in enumerate(titles)],
    )
    write_table(folder / "topics.csv", ["id", "label"], [(f"t{n}", text()) for n in range(7)])
    write_table(folder / "authors.csv", ["id", "name"], [(f"a{n}", f"Author {n}") for n in range(13)])

    def pair(name, head, tail, relations, sizes, **settings):
        every = [(h, r, t) for h in range(head[1]) for r in relations for t in range(tail[1])]
        every = [(h, r, t) for h, r, t in every if head != tail or h < t]
        drawn = iter(random.permutation(len(every)))
        for split, size in zip(("train", "valid", "test"), sizes, strict=False):
            rows = [every[next(drawn)] for _ in range(size)]
            rows = [(f"{head[0][0]}{h}", r, f"{tail[0][0]}{t}", 1 + (h + t) % 3 / 2) for h, r, t in rows]
            settings[split] = write_table(
                folder / f"{name}-{split}.csv", ["head", "relation", "tail", "weight"], rows
            ).name
        return {"head": head[0], "tail": tail[0], **settings}

    paper, author, topic = ("paper", 30), ("author", 13), ("topic", 7)
    reader = {"kind": "ngrams", "buckets": 101, "share": "text", "name": "text"}
    if transformer:
        reader = {"kind": "transformer", "model": str(transformer), "share": "text", "name": "text"}
    config = {
        "entities": {
            "paper": {
                "file": "papers.csv",
                "encoders": [
                    reader | {"columns": ["title"]},
                    {"kind": "features", "columns": {"year": "number"}},
                    {"kind": "embedding"},
                ],
            },
            "author": {"file": "authors.csv", "name": "name"},
            "topic": {
                "file": "topics.csv",
                "encoders": [reader | {"columns": ["label"]}, {"kind": "ngrams", "buckets": 53}],
            },
        },
        "pairs": {
            "wrote": pair("wrote", author, paper, ["led", "helped"], (45, 5, 6), extras=["weight"]),
            "about": pair("about", paper, topic, ["about"], (30, 4, 9), predict="tail"),
            "related": pair("related", paper, paper, ["cites", "like"], (20, 3, 3), symmetric=["like"]),
            "advises": pair("advises", author, author, ["advises"], (2,), weight=0.5),
        },
        "dim": 16,
        "train": {
            "epochs": 2,
            "batch_size": 16,
            "precision": "fp32",
            "log_every": 1,
            "negatives": {"uniform": 5},
        },
        "wandb": {"mode": "disabled"},
        "output": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return folder / "config.yaml"


def toy_trainer(config, *overrides):
    from kglink.build import build_graph, build_trainer
    from kglink.config import load_config

    loaded = load_config(config, overrides)
    return build_trainer(loaded, build_graph(loaded))
