"""The index beside exact search, on id vectors that are trained on a made-up graph of a million entities.

An entity belongs to a topic of 100, and a topic to a field of 100. Of the links, 60% stay in the topic, 30%
in the field, and the rest go anywhere. Within a topic, a few entities get most of them.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

import kglink
from benchmarks.running import CORES, train, write_config
from kglink.cli.process import keep_freed_memory

ENTITIES, LINKS_EACH, GROUP, RELATIONS = 1_000_000, 8, 100, 4
MANY, ALONE = 2000, 100
SETTINGS = {
    "epochs": 2,
    "batch_size": 4096,
    "negatives": {"uniform": 256, "in_batch": False},
    "eval_epochs": 2,
    "eval_sample": 1000,
    "checkpoint_every": 100_000,
}


def measure(folder: Path, wn18rr: Path, entities: int = ENTITIES) -> dict[str, Any]:
    metrics = train_model(folder, entities)
    return {name: metrics["test"][name] for name in ("mrr", "hits@10")} | compare(folder / "run")


def train_model(folder: Path, entities: int) -> dict[str, Any]:
    random, count = np.random.default_rng(0), LINKS_EACH * entities
    heads, relations = random.integers(entities, size=count), random.integers(RELATIONS, size=count)
    topics, reach = heads // GROUP, random.random(count)
    in_field = topics // GROUP * GROUP + random.integers(GROUP, size=count)
    topics = np.select(
        [reach < 0.6, reach < 0.9], [topics, in_field], random.integers(entities // GROUP, size=count)
    )
    # Each relation has its own favourites.
    tails = (
        topics * GROUP
        + ((GROUP * random.random(count) ** 4).astype(int) + relations * GROUP // RELATIONS) % GROUP
    )
    links = pa.table({"head": heads, "relation": relations, "tail": tails}).filter(heads != tails)
    pyarrow.parquet.write_table(links, folder / "links.parquet")
    pair = {"head": "entity", "tail": "entity", "file": "links.parquet", "predict": "tail"}
    config = {"entities": {"entity": {}}, "pairs": {"links": pair | {"split": {"valid": 4000, "test": 4000}}}}
    return train(CORES, write_config(folder, config | {"dim": 128, "train": SETTINGS}))[0]


def compare(run: Path) -> dict[str, Any]:
    """Whole calls of the Python API, on test queries, which the index was not tuned on."""
    keep_freed_memory()
    model = kglink.LinkPredictor.from_pretrained(run)
    (entities,), (pair,) = model.graph.entities.values(), model.schema.pairs.values()
    _, indexing_ids = _timed(entities.keep_directory)  # As the server does.
    rows, building = _timed(model.build_index)
    asked = np.random.default_rng(0).permutation(
        np.unique(model.graph.triples(pair.name, "test")[:, :2], axis=0)
    )
    queries = [
        {"head": entities.ids[int(head)].as_py(), "relation": pair.relations[r]} for head, r in asked[:MANY]
    ]
    found, answers = {"built": rows, "building_s": building, "indexing_ids_s": indexing_ids}, {}
    for name, index in (("exact", False), ("index", True)):
        turns = [_timed(lambda index=index: list(model.predict_many(queries, index=index))) for _ in range(3)]
        answers[name] = {(row["query"], row["tail"]) for row in turns[0][0]}
        alone = [_timed(model.predict, **query, index=index)[1] for query in queries[:ALONE]]
        found[name] = {
            "queries/s": sorted(round(len(queries) / seconds) for _, seconds in turns),
            "one query, median ms": round(1000 * float(np.median(alone)), 2),
        }
    return found | {"recall@10": len(answers["exact"] & answers["index"]) / len(answers["exact"])}


def _timed(work: Callable[..., Any], **arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(**arguments), time.perf_counter() - start
