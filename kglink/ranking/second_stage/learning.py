"""Fitting a pair's second stage. The test split has no part in it, even as a filter."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kglink.data.graph import Graph
from kglink.data.held_out import HeldOut
from kglink.data.history.moments import Links, links_in
from kglink.data.history.timetable import Timetable
from kglink.data.known import KnownAnswers
from kglink.distributed.world import World
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.changes.viewing import at_start_of, viewing
from kglink.ranking.evidence.base import Evidence, Queries
from kglink.ranking.evidence.kinds import sources_for
from kglink.ranking.exact_scores import QUERY_CHUNK, chunks
from kglink.ranking.second_stage import shortlists
from kglink.ranking.second_stage.gaps import fit_gaps
from kglink.ranking.second_stage.reranker import Reranker, count_ahead
from kglink.ranking.second_stage.shortlists import CHUNK, Listed, Shortlister, owners_of_columns
from kglink.ranking.second_stage.stage import (
    FOLDS,
    SecondStage,
    distinct_queries,
    fold_of,
    query_keys,
    record_of,
)
from kglink.ranking.second_stage.trees import Examples, Trees, best_weight, grow
from kglink.schema import ANSWER, GIVEN, Pair, Side
from kglink.support.hashing import seed_of, uniform

FEWEST_TRIPLES, MOST_TRIPLES = 10, 12_000
ENOUGH_QUERIES = 600  # With fewer validation queries, the trees learn from training triples.
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 1500  # For each fold.
RANDOM_RIVALS = 16
SURE_PLACES = 12  # A rival in place p is an example with the probability SURE_PLACES / p.
Report = dict[str, Any]
ListMaker = Callable[[np.ndarray, np.ndarray], Listed]


def fit_second_stage(
    catalogue: Catalogue, pair: Pair, unfitted: Sequence[Evidence], size: int, sample: int | None
) -> Report:
    """Add the stage to the catalogue if it beats the first out of fold, and say how it did. Collective."""
    graph, world = catalogue.graph, catalogue.world
    valid = graph.triples(pair.name, "valid")
    if len(valid) < FEWEST_TRIPLES:
        return {"kept": False, "reason": f"it takes {FEWEST_TRIPLES} validation triples to judge one"}
    order = np.random.default_rng(seed_of("second stage")).permutation(len(valid))
    rows = np.sort(order[: min(sample or len(valid), MOST_TRIPLES)])
    unfitted = sources_for(unfitted, graph, pair)
    sources = [source.fit(graph, world, pair) for source in unfitted]
    for source in sources:
        record_of(source)  # One that cannot be saved is refused before the work is done.
    of_valid = joined(list(validation_examples(catalogue, pair, rows, sources, size)))
    learned = np.unique(np.concatenate([keys for _, keys, *_ in distinct_queries(pair, valid[rows])]))
    # A training link that is held out at random has its own future around it.
    from_valid = len(learned) >= ENOUGH_QUERIES or bool(pair.time)
    examples = of_valid if from_valid else joined(list(_held_out_examples(catalogue, pair, unfitted, size)))
    if len(np.unique(examples.folds)) < FOLDS or len(np.unique(of_valid.folds)) < 2:
        return {"kept": False, "reason": "too few answers reach a shortlist to learn from"}

    trees = grow_all(world, examples)
    for fold, own in enumerate([] if from_valid else trees):
        others = of_valid.where(of_valid.folds != fold)
        own.weight = world.gather_objects(best_weight(others, own.predict(others.features)))[0]
    gaps = fit_gaps(at_start_of(catalogue, pair, "valid"), pair, valid)
    catalogue.second_stages[pair.name] = SecondStage(size, sources, trees, learned, gaps)
    first, second = out_of_fold(catalogue, pair, valid[rows], links_in(graph, pair.name, "valid").times[rows])
    report: Report = {"kept": second > first, "first_stage_mrr": first, "mrr": second}
    if not report["kept"]:
        del catalogue.second_stages[pair.name]
        report["reason"] = "it does not beat the first stage out of fold"
    importance = _importance(trees, owners_of_columns(len(catalogue.scorers[pair.name]), sources))
    return report | {"learned_from": "valid" if from_valid else "train", "importance": importance}


def example_bytes(valid: int, sample: int | None, size: int) -> float:
    """About the memory of fitting: the examples, of some 80 features, three times, and a chunk's lists."""
    queries = 2 * max(
        min(valid, sample or valid, MOST_TRIPLES), FOLDS * MOST_HELD_OUT * (valid < ENOUGH_QUERIES)
    )
    return 4 * 80 * (3 * queries * min(size, 5 * SURE_PLACES) + 6 * CHUNK * size)


def examples_of(
    graph: Graph,
    world: World,
    pair: Pair,
    asked: np.ndarray,
    true: np.ndarray,
    maker: Callable[[Side], ListMaker],
) -> Iterator[Examples]:
    """Of the lists that hold one of the `true` triples: those answers, and a sample of their rivals."""
    for side, _, given, relations in distinct_queries(pair, asked):
        answers = KnownAnswers.in_triples(graph.schema, pair, side, true)
        yield from _examples(world, Queries(graph, pair, side, given, relations), answers, maker(side))


def validation_examples(
    catalogue: Catalogue, pair: Pair, rows: np.ndarray, sources: Sequence[Evidence], size: int
) -> Iterator[Examples]:
    """Each query of these validation triples is described by the links that it may see."""
    for side in pair.trained_sides:
        timetable = Timetable(catalogue.history, pair, side, "valid")
        for round in timetable.rounds(timetable.distinct_queries(rows, pair.trained_sides)):
            make = Shortlister(viewing(catalogue, round.graph), pair, side, sources, size)
            queries = Queries(round.graph, pair, side, round.queries.given, round.queries.relations)
            yield from _examples(catalogue.world, queries, timetable.answers(round), make)


def _examples(world: World, queries: Queries, answers: KnownAnswers, make: ListMaker) -> Iterator[Examples]:
    for chunk in chunks(len(queries.given), CHUNK):
        world.check_stop()
        given, relations = queries.given[chunk], queries.relations[chunk]
        (ids, places, features), own = make(given, relations), world.part(len(given))
        keys = query_keys(queries.pair, queries.side, given[own], relations[own])
        is_answer = answers.contains(given[own, None], relations[own, None], ids)
        chances = np.where(is_answer, 1, (SURE_PLACES / (places + 1.0)).clip(max=1))
        drawn = uniform(keys[:, None] * 0x10001 + ids, seed_of("rivals")) < chances
        kept = (ids >= 0) & drawn & is_answer.any(1, keepdims=True)
        lists = keys[kept.nonzero()[0]]
        found = Examples(features[kept], lists, fold_of(lists), is_answer[kept], -np.log(chances[kept]))
        yield from world.gather_objects(found)


def _held_out_examples(
    catalogue: Catalogue, pair: Pair, unfitted: Sequence[Evidence], size: int
) -> Iterator[Examples]:
    """Each fold is some training triples, described by evidence from a graph that lacks them.

    The first stage has learned these triples by heart. So its features are 0 here, and random candidates take
    the place of its own. Without them, a source that proposes only true answers would teach nothing.
    """
    triples, world = catalogue.graph.triples(pair.name, "train"), catalogue.world
    count = min(int(HELD_OUT_SHARE * len(triples)), MOST_HELD_OUT)
    drawn = np.random.default_rng(seed_of("held out")).choice(len(triples), (FOLDS, count), replace=False)
    for fold, rows in enumerate(np.sort(drawn) if count else ()):
        graph = HeldOut(catalogue.graph, pair.name, rows)
        sources = [source.fit(graph, world, pair) for source in unfitted]
        maker = partial(by_evidence_alone, catalogue, graph, pair, sources, size)
        for found in examples_of(graph, world, pair, triples[rows], triples[rows], maker):
            yield found._replace(lists=found.lists * FOLDS + fold, folds=np.full_like(found.folds, fold))


def by_evidence_alone(
    catalogue: Catalogue, graph: Graph, pair: Pair, sources: Sequence[Evidence], size: int, side: Side
) -> ListMaker:
    def make(given: np.ndarray, relations: np.ndarray) -> Listed:
        own = catalogue.world.part(len(given))
        queries, known = (
            Queries(graph, pair, side, given[own], relations[own]),
            graph.known(pair.name, side, "train"),
        )
        if pair.repeats:  # An earlier answer is a candidate again.
            known = KnownAnswers(known.keys[:0], known.packing)
        keys = query_keys(pair, side, given[own], relations[own])[:, None]
        draws = uniform(keys * RANDOM_RIVALS + np.arange(RANDOM_RIVALS), seed_of("random rivals"))
        rivals = (draws * graph.schema.entities[pair.answer_type(side)]).astype(np.int64)
        rivals[known.contains(given[own, None], relations[own, None], rivals)] = -1
        listed = shortlists.shortlist(sources, queries, rivals, known, size)
        widths = shortlists.LEADING - 1, 2 * len(catalogue.scorers[pair.name])
        return shortlists.with_columns(listed, queries, *(np.zeros((*listed.ids.shape, n)) for n in widths))

    return make


def joined(parts: list[Examples]) -> Examples:
    """With the lists numbered in their order. Empties `parts`, so that memory does not hold them twice."""
    if not parts:
        return Examples._make(np.empty(0) for _ in Examples._fields)
    examples = Examples._make(map(np.concatenate, zip(*parts, strict=True)))
    is_first = np.concatenate([np.diff(part.lists, prepend=-1) != 0 for part in parts])
    parts.clear()
    return examples._replace(lists=np.cumsum(is_first))


def grow_all(world: World, examples: Examples) -> list[Trees]:
    """The processes take the folds in turn."""
    grown = []
    for first in range(0, FOLDS, world.size):
        own = grow(examples, first + world.rank) if first + world.rank < FOLDS else None
        grown += world.gather_objects(own and (own.text, own.weight))
        world.check_stop()
    return [Trees(*found) for found in grown[:FOLDS]]


def out_of_fold(
    catalogue: Catalogue, pair: Pair, asked: np.ndarray, times: np.ndarray | None = None
) -> tuple[float, float]:
    """The MRRs of the first and the second stage within the shortlists. An answer outside counts as 0.

    Without their `times`, the validation triples are all asked at the start of their split.
    """
    totals = np.zeros(2)
    for side in pair.sides:
        timetable = Timetable(catalogue.history, pair, side, "valid", at_once=times is None)
        links = Links(asked, np.zeros(len(asked)) if times is None else times)
        for round in timetable.rounds(timetable.queries_of(links)):
            reranker, true = (
                Reranker(viewing(catalogue, round.graph), pair, side, "train"),
                timetable.answers(round),
            )
            for chunk in chunks(len(round.rows), QUERY_CHUNK):
                catalogue.world.check_stop()
                given, relations, answers = asked[round.rows[chunk]][:, [GIVEN[side], 1, ANSWER[side]]].T
                lists = reranker.ordered(given, relations)
                rivals = (lists.ids >= 0) & ~true.contains(given[:, None], relations[:, None], lists.ids)
                rows, columns = (lists.ids == answers[:, None]).nonzero()
                for stage, scores in enumerate((lists.first, lists.scores)):
                    ahead = count_ahead(scores[rows], scores[rows, columns, None], rivals[rows])
                    totals[stage] += (1 / (1 + ahead)).sum()
    first, second = (totals / (len(asked) * len(pair.sides))).tolist()
    return first, second


def _importance(trees: Sequence[Trees], owners: list[str]) -> dict[str, float]:
    """Each source's share of what the trees' splits gained, the largest first."""
    gains = np.sum([own.booster.feature_importance("gain") for own in trees], 0)
    shares = {name: gains[np.equal(owners, name)].sum() / (gains.sum() or 1) for name in owners}
    return {name: round(float(shares[name]), 4) for name in sorted(shares, key=lambda name: -shares[name])}
