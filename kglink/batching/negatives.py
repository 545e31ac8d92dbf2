"""The candidates of a step: one pool for each entity type, which all queries of all processes share."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, StrictBool

from kglink.data.graph import Graph
from kglink.data.ragged import distinct
from kglink.data.triples import Triples
from kglink.schema import ANSWER, GIVEN, Pair, Side
from kglink.support.settings import Settings

Count = NonNegativeInt | Literal["all", "auto"]


class Negatives(Settings):
    """Where a step's candidates come from. See docs/training.md."""

    uniform: Count | dict[str, Count] = "auto"
    in_batch: StrictBool | NonNegativeInt = True
    own: StrictBool | None = None
    hard: NonNegativeInt = 0
    false_triples: NonNegativeInt = 4
    mask: StrictBool | None = None
    weighted: StrictBool | None = None

    def uniform_for(self, type: str) -> Count:
        return self.uniform.get(type, "auto") if isinstance(self.uniform, dict) else self.uniform

    def uniform_count(self, type: str, entities: int) -> int:
        """How many of a type's entities are drawn. A small type is cheap to score whole."""
        count = self.uniform_for(type)
        if count == "auto":
            return entities if entities <= 2048 else 1024
        return entities if count == "all" else min(count, entities)


def query_codes(pair: Pair, side: Side, triples: np.ndarray) -> np.ndarray:
    """triples [m, 3] -> one number [m] for each query, that is, for its given entity and its relation."""
    return triples[:, GIVEN[side]].astype(np.int64) * len(pair.relations) + triples[:, 1]


@dataclass(frozen=True)
class Mined:
    """The hardest `candidates [q, depth]` of the queries with these sorted `codes [q]`, padded with -1."""

    codes: np.ndarray
    candidates: np.ndarray

    def draw(self, codes: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
        """`count` of each query's candidates, in one flat array."""
        drawn = random.permuted(self.candidates[np.searchsorted(self.codes, codes)], axis=1)
        drawn = np.take_along_axis(drawn, (drawn < 0).argsort(axis=1, kind="stable"), axis=1)[:, :count]
        return drawn[drawn >= 0]


def draw_candidates(
    graph: Graph,
    triples: Triples,
    negatives: Negatives,
    mined: dict[tuple[str, Side], Mined],
    random: np.random.Generator,
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The sorted, distinct candidates of each type that the triples' queries ask for, and their weights.

    One that only chance brought stands for all that were not drawn, and weighs 1 / its chance. A weighted sum
    over the candidates then estimates the sum over the whole type, however many popular answers are in it.
    """
    answers: dict[str, list[np.ndarray]] = {}
    chosen: dict[str, list[np.ndarray]] = {name: [] for name in graph.schema.entities}
    for number, pair in enumerate(graph.schema.pairs.values()):
        rows = triples.rows.compress(triples.pairs == number, axis=0)
        for side in pair.trained_sides if len(rows) else ():
            type = pair.answer_type(side)
            answers.setdefault(type, []).append(rows[:, ANSWER[side]])
            if negatives.own and pair.head == pair.tail:
                chosen[type].append(rows[:, GIVEN[side]])
            if lists := mined.get((pair.name, side)):
                chosen[type].append(lists.draw(query_codes(pair, side, rows), negatives.hard, random))
            if negatives.false_triples and len(false := graph.known(pair.name, side, "false")):
                chosen[type].append(
                    false.draw(rows[:, GIVEN[side]], rows[:, 1], negatives.false_triples, random)
                )

    candidates, weights = {}, {}
    for type in filter(answers.__contains__, chosen):
        in_batch, entities = distinct(np.concatenate(answers[type])), graph.schema.entities[type]
        if negatives.in_batch is not True:
            in_batch = random.permutation(in_batch)[: int(negatives.in_batch)]
        count = negatives.uniform_count(type, entities)
        uniform = random.choice(entities, count, replace=False, shuffle=False)
        certain = np.concatenate([*chosen[type], in_batch])
        candidates[type] = distinct(np.concatenate([certain, uniform]))
        weights[type] = np.full(len(candidates[type]), entities / max(len(uniform), 1), np.float32)
        weights[type][np.searchsorted(candidates[type], certain)] = 1
    return candidates, weights
