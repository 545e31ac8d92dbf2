"""A small graph whose links can be learned, and what tests of its answers share."""

import json
from pathlib import Path

import numpy as np
import torch
import yaml
from typer.testing import CliRunner

from kglink.cli import app
from tests.toy import WORDS, write_table

TOPICS, PAPERS, AUTHORS = 12, 240, 36
ODD_IDS = ["nan", "NA", "007", "7", "Zoë 李", "=1+1", "null", "-3"]
AUTHOR_IDS = [*ODD_IDS, *(f"a{number}" for number in range(len(ODD_IDS), AUTHORS))]


def write_library(folder):
    """A paper's title has its topic's word, and links stay within a topic. Two authors are namesakes."""
    folder, random = Path(folder), np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    titles = [f"{WORDS[n % TOPICS]} {random.choice(WORDS[TOPICS:])}" for n in range(PAPERS)]
    write_table(
        folder / "papers.csv",
        ["id", "title", "year"],
        [(f"p{n}", t, 1990 + n % 7) for n, t in enumerate(titles)],
    )
    write_table(folder / "topics.csv", ["id", "label"], [(f"t{n}", WORDS[n]) for n in range(TOPICS)])
    names = ["Kim" if n in (10, 11) else f"Author, no. {n}" for n in range(AUTHORS)]
    write_table(folder / "authors.csv", ["id", "name"], zip(AUTHOR_IDS, names, strict=True))

    def links(heads, relations, tails, share):
        every = [(h, r, t) for h in range(heads) for r in relations for t in range(tails)]
        return [(h, r, t) for h, r, t in every if (h - t) % TOPICS == 0 and random.random() < share]

    header = ["head", "relation", "tail"]
    wrote = [(AUTHOR_IDS[h], r, f"p{t}") for h, r, t in links(AUTHORS, ["led", "helped"], PAPERS, 0.7)]
    write_table(folder / "wrote.csv", header, wrote)
    write_table(folder / "about.csv", header, [(f"p{n}", "about", f"t{n % TOPICS}") for n in range(PAPERS)])
    knows = [
        (h, r, t) for h, r, t in links(AUTHORS, ["knows", "cites"], AUTHORS, 0.8) if h != t or r == "cites"
    ]
    write_table(folder / "peers.csv", header, [(AUTHOR_IDS[h], r, AUTHOR_IDS[t]) for h, r, t in knows])
    false = {}
    for split in ("valid", "test"):
        drawn = zip(random.integers(AUTHORS, size=110), random.integers(PAPERS, size=110), strict=True)
        rows = [
            (AUTHOR_IDS[h], "led" if t % 5 < 2 else "helped", f"p{t}") for h, t in drawn if (h - t) % TOPICS
        ]
        false[split] = write_table(folder / f"false-{split}.csv", header, rows).name

    text, split = {"kind": "ngrams", "buckets": 997, "share": "text"}, {"valid": 0.1, "test": 0.1}
    paper = [text | {"columns": ["title"]}, {"kind": "features", "columns": ["year"]}, {"kind": "embedding"}]
    mixed = [{"decoder": {"kind": "complex"}}, {"decoder": {"kind": "mlp"}, "normalize": True, "weight": 0.3}]
    config = {
        "entities": {
            "author": {"file": "authors.csv", "name": "name"},
            "paper": {"file": "papers.csv", "encoders": paper},
            "topic": {"file": "topics.csv", "encoders": [text | {"columns": ["label"]}]},
        },
        "pairs": {
            "wrote": {"head": "author", "tail": "paper", "file": "wrote.csv", "split": split}
            | {"false_triples": false, "scorers": mixed},
            "about": {
                "head": "paper",
                "tail": "topic",
                "file": "about.csv",
                "split": split,
                "predict": "tail",
            },
            "peers": {"head": "author", "tail": "author", "file": "peers.csv", "split": "none"}
            | {"symmetric": ["knows"]},
        },
        "dim": 24,
        "train": {"epochs": 6, "batch_size": 128, "precision": "fp32", "eval_epochs": 6},
        "wandb": {"mode": "disabled"},
        "output": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return folder / "config.yaml"


def invoke(*arguments):
    """Run a command in this process. Its errors are raised."""
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def json_lines(*arguments):
    return [json.loads(line) for line in invoke(*arguments, "--json").stdout.splitlines()]


def links_of(graph, name, splits=("train", "valid", "test")):
    """The triples of a pair by id, symmetric ones both ways."""
    pair = graph.schema.pairs[name]
    heads, tails = (graph.entities[type].ids.to_pylist() for type in (pair.head, pair.tail))
    triples = pair.both_ways(np.concatenate([graph.triples(name, split) for split in splits]))
    return [(heads[h], pair.relations[r], tails[t]) for h, r, t in triples]


@torch.no_grad()
def all_scores(model, name, relation, side="tail"):
    """{given id: {answer id: score}}, straight from the scorers."""
    pair, total = model.schema.pairs[name], 0
    types = pair.given_type(side), pair.answer_type(side)
    with model.catalogue() as catalogue:
        directed = pair.directed(np.array([pair.relations.index(relation)]), side)[0]
        for scorer, weight in zip(
            model.scorers[name], catalogue.weights_of(pair).weights[directed], strict=True
        ):
            given, answers = (catalogue.vectors(scorer.views[type]).local for type in types)
            relations = torch.full((len(given),), pair.relations.index(relation), device=given.device)
            queries = scorer.queries(given, relations, side)
            total = total + float(weight) * scorer.score(queries, scorer.candidates(answers))
    given, answers = (model.graph.entities[type].ids.to_pylist() for type in types)
    return {id: dict(zip(answers, row, strict=True)) for id, row in zip(given, total.tolist(), strict=True)}
