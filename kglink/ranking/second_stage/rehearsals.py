"""Fitting a second stage for graphs with other entities. See docs/other-graphs.md.

Its trees learn from evidence alone, in rehearsals: the training graph without a share of a pair's links,
which are then asked for. They see nothing of the first stage, which knows those entities by heart.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from kglink.data.adjacency import Adjacency
from kglink.data.graph import Graph
from kglink.data.held_out import Rehearsal, rows_to_hold_out
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.changes.viewing import at_start_of
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.second_stage.gaps import fit_gaps
from kglink.ranking.second_stage.learning import by_evidence_alone, examples_of, grow_all, joined
from kglink.ranking.second_stage.shortlists import Shortlister
from kglink.ranking.second_stage.stage import FOLDS, SecondStage
from kglink.ranking.second_stage.trees import Examples, Trees, best_weight
from kglink.schema import Pair
from kglink.support.hashing import seed_of

SHARES = (0.1, 0.3, 0.2, 0.15, 0.25, 0.1, 0.3, 0.2)  # They differ, as another graph may be sparser.
MOST_ASKED, ENOUGH_ASKED = 2000, 7000  # Triples of one rehearsal, and of all.
FEWEST_ANSWERS = 100


class Unweighed(NamedTuple):
    """A stage whose trees do not know yet how far to trust the first stage."""

    size: int
    sources: Sequence[Evidence]
    trees: Sequence[Trees]


def rehearsed_trees(catalogue: Catalogue, pair: Pair, unfitted: Sequence[Evidence], size: int) -> list[Trees]:
    """Those of each fold, or none if too few answers reach a shortlist. Collective."""
    examples = joined(list(_rehearsed_examples(catalogue, pair, unfitted, size)))
    if examples.is_answer.sum() < FEWEST_ANSWERS or len(np.unique(examples.folds)) < FOLDS:
        return []
    return grow_all(catalogue.world, examples)


def weighed(stage: Unweighed, catalogue: Catalogue, pair: Pair) -> SecondStage:
    """Fit the first stage's weight beside the trees to the catalogue's validation triples. Collective."""
    catalogue = at_start_of(catalogue, pair, "valid")
    graph, world, valid = catalogue.graph, catalogue.world, catalogue.graph.triples(pair.name, "valid")
    size, sources, trees = stage
    make = partial(Shortlister, catalogue, pair, sources=sources, size=size)
    examples = joined(list(examples_of(graph, world, pair, some_of(valid), valid, make)))
    weight = trees[0].weight
    if len(examples.lists):
        of_trees = np.mean([own.predict(examples.features) for own in trees], 0)
        weight = world.gather_objects(best_weight(examples, of_trees))[0]
    trees = [Trees(own.text, weight) for own in trees]
    return SecondStage(size, sources, trees, np.empty(0, np.int64), fit_gaps(catalogue, pair, valid))


def _rehearsed_examples(
    catalogue: Catalogue, pair: Pair, unfitted: Sequence[Evidence], size: int
) -> Iterator[Examples]:
    """A query has one fold in all rehearsals."""
    world, count = catalogue.world, 0
    for draw, share in enumerate(SHARES):
        rows = rows_to_hold_out(catalogue.graph, pair.name, share, draw)
        graph = Rehearsal(catalogue.graph, {pair.name: rows})
        if len(asked := some_of(_like_validation(catalogue.graph, graph, pair))):
            sources = [source.fit(graph, world, pair) for source in unfitted]
            maker = partial(by_evidence_alone, catalogue, graph, pair, sources, size)
            for found in examples_of(graph, world, pair, asked, graph.triples(pair.name, "valid"), maker):
                yield found._replace(lists=found.lists * len(SHARES) + draw)
        if (count := count + len(asked)) >= ENOUGH_ASKED:
            return


def _like_validation(graph: Graph, rehearsal: Rehearsal, pair: Pair) -> np.ndarray:
    """The held-out triples, with no greater share of entities that lack all links than validation has.

    Most splits leave every entity a link, and trees that are taught otherwise would favour those with none.
    """
    held_out, valid = rehearsal.triples(pair.name, "valid"), graph.triples(pair.name, "valid")
    if not len(valid) or (wanted := _has_unlinked_end(graph, pair, valid).mean()) == 1:
        return held_out
    is_unlinked = _has_unlinked_end(rehearsal, pair, held_out)
    surplus = _shuffled(is_unlinked.nonzero()[0])[int((~is_unlinked).sum() * wanted / (1 - wanted)) :]
    return np.delete(held_out, surplus, axis=0)


def _has_unlinked_end(graph: Graph, pair: Pair, triples: np.ndarray) -> np.ndarray:
    adjacency = Adjacency.of(graph)
    heads, tails = adjacency.nodes(pair.head, triples[:, 0]), adjacency.nodes(pair.tail, triples[:, 2])
    return (adjacency.degrees(heads) == 0) | (adjacency.degrees(tails) == 0)


def some_of(triples: np.ndarray) -> np.ndarray:
    return triples[np.sort(_shuffled(np.arange(len(triples)))[:MOST_ASKED])]


def _shuffled(rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(seed_of("asked")).permutation(rows)
