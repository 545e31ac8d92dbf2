"""A pair's fitted second stage, and its files.

stage.json     the shortlist's size, the weights, gaps and sources
trees-F.txt    LightGBM's text, for each fold F
*.npy          the queries that the trees learned from, and the arrays of the sources
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kglink.data.ragged import is_among
from kglink.data.store import read_array
from kglink.errors import InputError
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.evidence.kinds import class_path, saved_source
from kglink.ranking.logistic import Logistic
from kglink.ranking.second_stage.shortlists import Listed
from kglink.ranking.second_stage.trees import Trees
from kglink.schema import GIVEN, Pair, Side
from kglink.support.files import read_json, write_json, write_text
from kglink.support.hashing import scramble, seed_of

FOLDS = 4


@dataclass(frozen=True, eq=False)
class SecondStage:
    """`trees[f]` have learned from all folds but f, and `learned` has the sorted keys of those queries.

    A query among them is scored by the trees that never saw it, and any other by the mean of all. So the
    metrics of `valid` are out of fold, and yet they are the metrics of what `predict` answers.
    """

    size: int
    sources: Sequence[Evidence]
    trees: Sequence[Trees]
    learned: np.ndarray
    gaps: Logistic

    def shares(self, keys: np.ndarray) -> np.ndarray:
        """The weight [m, FOLDS] of each fold's trees in the logits of m queries."""
        own = fold_of(keys)[:, None] == np.arange(FOLDS)
        return np.where(is_among(keys, self.learned)[:, None], own, 1 / FOLDS)

    def scores(self, keys: np.ndarray, listed: Listed) -> np.ndarray:
        """The log-softmax [m, k] of each candidate in its list, and -inf for -1."""
        real = listed.ids >= 0
        logits = np.where(real, 0, -np.inf)
        for trees, shares in zip(self.trees, self.shares(keys).T, strict=True):
            if (cells := real & (shares > 0)[:, None]).any():
                logits[cells] += shares[cells.nonzero()[0]] * trees(listed.features[cells])
        totals = np.logaddexp.reduce(logits, 1, keepdims=True)
        return logits - np.where(real.any(1, keepdims=True), totals, 0)


def query_keys(pair: Pair, side: Side, given: np.ndarray, relations: np.ndarray) -> np.ndarray:
    """One number [m] for each query of a pair. The two sides of a symmetric relation ask the same."""
    return given.astype(np.int64) * 2 * len(pair.relations) + pair.directed(relations, side)


def distinct_queries(
    pair: Pair, triples: np.ndarray
) -> Iterator[tuple[Side, np.ndarray, np.ndarray, np.ndarray]]:
    """For each trained side, the keys, entities and relations of the triples' distinct queries."""
    triples = pair.both_ways(np.asarray(triples, np.int64))
    for side in pair.trained_sides:
        own = triples[~pair.is_symmetric(triples[:, 1])] if side == "head" else triples
        keys, rows = np.unique(query_keys(pair, side, own[:, GIVEN[side]], own[:, 1]), return_index=True)
        yield side, keys, own[rows, GIVEN[side]], own[rows, 1]


def fold_of(keys: np.ndarray) -> np.ndarray:
    return (scramble(keys, seed_of("folds")) % FOLDS).astype(np.int8)


def save_stage(stage: SecondStage, folder: Path) -> None:
    np.save(folder / "learned.npy", stage.learned)
    for fold, trees in enumerate(stage.trees):
        write_text(folder / f"trees-{fold}.txt", trees.text)
    sources = []
    for number, source in enumerate(stage.sources):
        values, arrays = record_of(source)
        for place, array in enumerate(arrays.values()):
            np.save(folder / f"source-{number}-{place}.npy", array, allow_pickle=False)
        sources.append({"class": class_path(source), "values": values, "arrays": list(arrays)})
    fitted = {"weights": [trees.weight for trees in stage.trees], "gaps": stage.gaps.to_dict()}
    write_json(folder / "stage.json", {"shortlist": stage.size, **fitted, "sources": sources})


def record_of(source: Evidence) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """What a source saves: its JSON values, and its arrays. Refuses what would not come back as it is."""
    values, arrays = {}, {}
    for key, value in source.save().items():
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            arrays[key] = value
        else:
            values[key] = value.item() if isinstance(value, np.generic) else value
            if not _survives_json(values[key]):
                raise InputError(
                    f"{type(source).__name__}: cannot save {key!r}, a {type(value).__name__}. "
                    "Keep JSON values and NumPy arrays, or define `save` and `load` to convert it."
                )
    return values, arrays


def _survives_json(value: Any) -> bool:
    try:
        return bool(json.loads(json.dumps(value, allow_nan=False)) == value)
    except (TypeError, ValueError):
        return False


def load_stage(folder: Path, custom: Sequence[Any]) -> SecondStage:
    saved, sources = read_json(folder / "stage.json"), []
    for number, source in enumerate(saved["sources"]):
        files = {key: folder / f"source-{number}-{n}.npy" for n, key in enumerate(source["arrays"])}
        values = source["values"] | {key: read_array(file) for key, file in files.items()}
        sources.append(saved_source(source["class"], custom).load(values))
    texts = [(folder / f"trees-{fold}.txt").read_text(encoding="utf-8") for fold in range(FOLDS)]
    trees = [Trees(text, weight) for text, weight in zip(texts, saved["weights"], strict=True)]
    learned, gaps = read_array(folder / "learned.npy"), Logistic.from_dict(saved["gaps"])
    return SecondStage(saved["shortlist"], sources, trees, learned, gaps)
