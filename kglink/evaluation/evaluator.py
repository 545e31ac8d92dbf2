"""Evaluating a split: every query once, against all entities of the right type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kglink.data.graph import Graph
from kglink.data.history.moments import Links
from kglink.data.history.timetable import Timetable
from kglink.distributed.world import World
from kglink.errors import InputError, KglinkError, suggest
from kglink.evaluation.baselines import Popularity, further_baselines
from kglink.evaluation.lists import Listed, check_lengths, measure_lists, summarise_lists
from kglink.evaluation.metrics import BUILT_IN, Metric, Ranked, summarise
from kglink.evaluation.outputs import triple_outputs
from kglink.ranking.catalogue import Catalogue, Hide, ModelCatalogue
from kglink.ranking.changes.viewing import viewing
from kglink.ranking.exact_scores import QUERY_CHUNK, Allowed, chunks, exact_arithmetic
from kglink.ranking.filtered_ranks import rank_answers
from kglink.ranking.final_order import second_retriever
from kglink.ranking.first_order import retriever_for
from kglink.ranking.index.index_retriever import RANKED, IndexRetriever
from kglink.schema import ANSWER, Pair, Split
from kglink.support.hashing import seed_of

OUTPUTS_CHUNK = 64


@dataclass(frozen=True)
class Evaluation:
    """The `metrics` of a split, and in `results` each query's rank. Both are the same on every process."""

    metrics: dict[str, Any]
    results: list[Ranked]
    lists: Sequence[Listed] = ()


def evaluate(
    catalogue: Catalogue,
    split: Split = "test",
    *,
    sample: int | None = None,
    candidates: Mapping[str, np.ndarray] | None = None,
    metrics: Sequence[Metric] = (),
    lists: Sequence[int] = (),
) -> Evaluation:
    """Rank the split's queries, filtered by the known triples of all splits. Collective.

    `sample` limits them to that many, the same ones each time. `candidates` restricts the answers of a
    type to some entity numbers, and leaves out the queries whose answer is not among them. `lists` are the
    lengths at which each distinct query's list is measured too, which takes a second pass.
    """
    graph, results, listed = catalogue.graph, [], []
    _check_arguments(graph, sample, candidates or {}, metrics)
    check_lengths(lists)
    pairs = graph.schema.pairs.values()
    sizes = {(pair.name, side): len(graph.triples(pair.name, split)) for pair in pairs for side in pair.sides}
    if not (total := sum(sizes.values())):
        raise InputError(f"the graph has no {split} triples")
    drawn = min(int(sample or total), total)
    counts = dict(zip(sizes, _apportion(drawn, list(sizes.values())), strict=True))
    with exact_arithmetic(catalogue.world.device):
        for pair in pairs:
            most = max(counts[pair.name, side] for side in pair.sides)
            rows, places = _sample(len(graph.triples(pair.name, split)), most)
            of_outputs = _measure_outputs(catalogue, pair, split, rows, metrics)
            for side in pair.sides:
                timetable = Timetable(catalogue.history, pair, side, split)
                links = timetable.links.take(rows)
                kept = places < counts[pair.name, side]
                if (allowed := (candidates or {}).get(pair.answer_type(side))) is not None:
                    allowed = np.unique(allowed)
                    kept &= np.isin(links.triples[:, ANSWER[side]], allowed)
                if kept.any():
                    custom = {name: values[kept] for name, values in of_outputs.items()}
                    results.append(_rank(catalogue, timetable, links.take(kept), allowed, metrics, custom))
                    if lists:
                        limit = counts[pair.name, side] if drawn < total else None
                        listed.append(measure_lists(catalogue, timetable, allowed, lists, limit))
    if not results:
        raise InputError(f"candidates: none is the answer of a {split} query")
    summary = summarise(results)
    if lists:
        summary["lists"] = summarise_lists(listed)
    if drawn < total:
        summary["sampled_from"] = total
    if catalogue.indexes:
        summary["index"] = {"pairs": sorted({name for name, _ in catalogue.indexes}), "ranked": RANKED}
    if candidates:
        summary["outside_candidates"] = drawn - summary["queries"]
    return Evaluation(summary, results, listed)


def _check_arguments(
    graph: Graph, sample: int | None, candidates: Mapping[str, np.ndarray], metrics: Sequence[Metric]
) -> None:
    if sample is not None and (not isinstance(sample, int | np.integer) or sample < 1):
        raise InputError(f"sample: must be a whole number from 1 up (got {sample!r})")
    for type, numbers in candidates.items():
        if type not in graph.entities:
            raise InputError(f"candidates: no entity type {type!r}. {suggest(type, graph.entities)}")
        numbers, count = np.asarray(numbers), len(graph.entities[type])
        if numbers.dtype.kind not in "iu" or ((numbers < 0) | (numbers >= count)).any():
            raise InputError(f"candidates: those of {type!r} must be entity numbers from 0 to {count - 1}")
    taken = {*BUILT_IN, "queries"}
    for metric in metrics:
        if metric.key in taken:
            raise InputError(f"metrics: the name {metric.key!r} is taken; give the metric another `name`")
        taken.add(metric.key)


def _apportion(count: int, sizes: list[int]) -> list[int]:
    """Shares of `count` in proportion to `sizes`. Rounding the running sums makes them add up exactly."""
    total = sum(sizes)
    ends = [(count * end + total // 2) // total for end in accumulate(sizes, initial=0)]
    return [end - start for start, end in pairwise(ends)]


def _sample(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` random rows of `size`, sorted, and the place of each in the draw.

    All rows have one chance. To keep a row of every relation would count the rare ones too much.
    """
    drawn = np.random.default_rng(seed_of("sample")).permutation(size)[:count]
    places = drawn.argsort()
    return drawn[places], places


def gather_results(world: World, queries: Tensor, values: Tensor, total: int) -> Tensor:
    """This process's query numbers [m] and values [m, ...] -> all values [total, ...], in query order."""
    if (accelerator := world.accelerator) is not None:
        # `gather_for_metrics` brings every process's results to all. It needs one shape, so we pad with -1.
        # While any prepared loader is on its last batch, it also trims by position, to drop the samples that
        # such a loader repeats. We repeat none, so inside a caller's training loop that would drop real
        # results. There we take its plain `gather`.
        would_trim = accelerator.gradient_state.end_of_dataloader
        gather = accelerator.gather if would_trim else accelerator.gather_for_metrics
        with world.contact():
            queries, values = gather(accelerator.pad_across_processes((queries, values), pad_index=-1))
    values, (queries, order) = values[queries >= 0], queries[queries >= 0].sort()
    if not torch.equal(queries, torch.arange(total, device=queries.device)):
        raise KglinkError(f"{len(queries)} results came back for {total} queries, not one for each")
    return values[order]


def _rank(
    catalogue: Catalogue,
    timetable: Timetable,
    links: Links,
    allowed: Allowed,
    metrics: Sequence[Metric],
    custom: dict,
) -> Ranked:
    world, pair, side, triples = catalogue.world, timetable.pair, timetable.side, links.triples
    popularity, numbers, values = Popularity(catalogue.graph, pair, side, allowed), [], []
    further = further_baselines(timetable, allowed)
    for round in timetable.rounds(timetable.queries_of(links)):
        then, known = viewing(catalogue, round.graph), timetable.no_rivals(round)
        first_stage = retriever_for(then, pair, side, known, allowed)
        rank = (
            first_stage.ranks
            if isinstance(first_stage, IndexRetriever)
            else partial(rank_answers, first_stage.exact)
        )
        hide: Hide = known if pair.repeats else "all"
        reranker = second_retriever(then, pair, side, hide, allowed)
        for chunk in chunks(len(round.rows), QUERY_CHUNK):
            world.check_stop()
            rows, asked = round.rows[chunk], round.queries.take(chunk)
            (given, relations, _), answers = asked, triples[rows, ANSWER[side]]
            own, ranks = world.part(len(rows)), rank(given, relations, answers)
            columns = [popularity.ranks(known, given[own], relations[own], answers[own])]
            for baseline in further.values():
                columns.append(baseline.ranks(round.graph, known, asked.take(own), answers[own]))
            if reranker:
                columns += reranker.ranks(given, relations, answers, ranks.cpu().numpy())
            values.append(torch.stack([ranks, *(torch.from_numpy(part).to(ranks) for part in columns)], 1))
            numbers.append(torch.from_numpy(rows[own]).to(world.device))
    gathered = gather_results(world, torch.cat(numbers), torch.cat(values), len(triples))
    (first, *others), names = gathered.cpu().T, ["popularity", *further]
    baselines = {name: column.numpy() for name, column in zip(names, others, strict=False)}
    second = others[len(names) :]
    ranks = second[0] if second else first
    for metric in metrics:
        if (found := metric.of_ranks(ranks)) is not None:
            if found.shape != ranks.shape:
                raise InputError(
                    f"{type(metric).__name__}.of_ranks: must give a value for each of the {len(ranks)} "
                    f"ranks (got the shape {list(found.shape)})"
                )
            custom[metric.key] = found.double().numpy()
    seen = catalogue.seen(pair.head, triples[:, 0]) & catalogue.seen(pair.tail, triples[:, 2])
    stages = {"first_stage": first.numpy(), "shortlisted": second[1].bool().numpy()} if second else {}
    times = links.times if pair.time else None
    return Ranked(pair, side, triples, ranks.numpy(), baselines, seen, custom, **stages, times=times)


def _measure_outputs(
    catalogue: Catalogue, pair: Pair, split: Split, rows: np.ndarray, metrics: Sequence[Metric]
) -> dict[str, np.ndarray]:
    """For each metric of a decoder's outputs, its values [m] for these rows of the split."""
    metrics = [metric for metric in metrics if type(metric).of_outputs is not Metric.of_outputs]
    has_outputs = any(scorer.decoder.has_outputs for scorer in catalogue.scorers[pair.name])
    if not (metrics and has_outputs and len(rows)):
        return {}
    if not isinstance(catalogue, ModelCatalogue):
        raise KglinkError("metrics of a decoder's outputs need the token states of a LinkPredictor")
    graph, world = catalogue.graph, catalogue.world
    numbers = np.arange(len(rows))[world.part(len(rows))]
    values = torch.full((len(numbers), len(metrics)), torch.nan, dtype=torch.float64, device=world.device)
    for start in range(0, world.split(len(rows))[0], OUTPUTS_CHUNK):
        own = rows[numbers[start : start + OUTPUTS_CHUNK]]
        outputs = triple_outputs(catalogue, pair.name, graph.triples(pair.name, split)[own])
        columns = graph.extras(pair.name, split).items()
        extras = {name: torch.tensor(column[own], device=world.device) for name, column in columns}
        for column, metric in enumerate(metrics):
            if outputs is not None and (found := metric.of_outputs(outputs, extras)) is not None:
                values[start : start + len(own), column] = found
    gathered = gather_results(world, torch.from_numpy(numbers).to(world.device), values, len(rows))
    return {metric.key: gathered[:, column].cpu().numpy() for column, metric in enumerate(metrics)}
