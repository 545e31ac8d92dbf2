"""The model as users see it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from torch import Tensor

from kglink.data.graph import Graph
from kglink.data.known import KnownAnswers
from kglink.data.other_graph import other_graph
from kglink.errors import InputError
from kglink.evaluation.calibration.probabilities import calibration_metrics
from kglink.evaluation.evaluator import Evaluation, evaluate
from kglink.evaluation.lists import LENGTHS
from kglink.evaluation.metrics import Metric
from kglink.evaluation.outputs import triple_outputs
from kglink.prediction.answers import Answerer, Wanted, answer, score
from kglink.prediction.assigning import assigned_rows, pair_to_assign
from kglink.prediction.explaining.explanation import explain
from kglink.prediction.explaining.similarity import nearest
from kglink.prediction.export import Block, Search, entity_blocks
from kglink.prediction.indexing import add_indexes
from kglink.prediction.new_entities import check_readable, table_of_text
from kglink.prediction.on_graph import on_graph
from kglink.prediction.pretrained import Pretrained
from kglink.prediction.requests import reading
from kglink.prediction.requests.candidates import allowed_by_type
from kglink.prediction.requests.moment import at_moment
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.changes.growing import grown_catalogue
from kglink.ranking.index.building import RECALL
from kglink.ranking.index.space import SearchMetric
from kglink.ranking.matching.contest import contest_of
from kglink.schema import Side, Split
from kglink.support.console import warn

Row = dict[str, Any]


class Vectors(NamedTuple):
    """`ids [n]` and their float32 `vectors [n, width]`."""

    ids: list[str]
    vectors: np.ndarray


class SearchVectors(NamedTuple):
    """Under `metric`, the nearest `candidates` of each of the `queries` are its best answers."""

    queries: Vectors
    candidates: Vectors
    metric: SearchMetric


class LinkPredictor(Pretrained):
    """`LinkPredictor(schema, encoders={type: ...}, decoders={pair: ...}, dim=None)`.

    A type has one encoder or a list, by default an `Embedding`. A pair has a decoder, a `Scorer` or a list.
    `dim` defaults to the width of the widest transformer, or else to 256.

    An entity is given by id or by name. `pair` and `relation` may be left out where only one fits. On several
    processes, all make each call with the same arguments, and all get the whole result.
    """

    def predict(
        self,
        head: str | None = None,
        relation: str | None = None,
        tail: str | None = None,
        *,
        pair: str | None = None,
        top_k: int = 10,
        include_known: bool = False,
        candidates: Any = None,
        min_probability: float | None = None,
        first_stage: bool = False,
        hide: str | Sequence[str] | None = None,
        as_of: Any = None,
        index: bool = False,
    ) -> list[Row]:
        """The best tails of `head`, or heads of `tail`: dicts with the triple, `score` and `probability`.

        Args:
            include_known: List the links of the graph's splits too.
            candidates: The only entities that may answer: a list, a table, or `{type: list or table}`.
            min_probability: List no less likely ones. If none is left, one row has None for the answer.
            first_stage: Leave out the second stage of `train.rerank`.
            hide: The splits whose links are left out. By default all are, unless links repeat.
            as_of: Answer from the links before this time. By default all links count.
            index: Search through the index of `build_index`, which is faster and may miss an answer.
        """
        wanted = Wanted(top_k, include_known, candidates, min_probability, first_stage, hide, as_of, index)
        with self.catalogue() as catalogue:
            query = reading.one_query(self.graph, pair=pair, head=head, relation=relation, tail=tail)
            return list(_rows(answer(catalogue, [query], wanted)))

    def predict_many(
        self, queries: Any, relation: str | None = None, *, pair: str | None = None, **options: Any
    ) -> Iterator[Row]:
        """Stream the answers to a table or list of queries in their order, with the options of `predict`.

        A query is `head`, `relation` and `tail`, with the side to predict blank.
        """
        with self.catalogue() as catalogue:
            requests = reading.read_requests(self.graph, queries, whole=False, pair=pair, relation=relation)
            yield from _rows(answer(catalogue, requests, Wanted(**options)))

    def predict_text(
        self,
        text: str,
        relation: str | None = None,
        *,
        pair: str | None = None,
        side: Side | None = None,
        **options: Any,
    ) -> list[Row]:
        """The answers on `side` for a new entity with this text, which is then forgotten."""
        with self.catalogue() as catalogue:
            chosen = reading.choose_pair(self.schema, pair, relation)
            side = reading.choose_side(chosen, side)
            type, end = chosen.given_type(side), "head" if side == "tail" else "tail"
            table, wanted = table_of_text(self, type, text), Wanted(**options)
            id = table[self.graph.entities[type].id_column][0].as_py()
            check_readable(self, type)
            then = at_moment(catalogue, wanted.as_of, chosen, wanted.splits)
            grown = grown_catalogue(then, then.graph.with_entities(type, table))
            if contest := contest_of(grown, chosen.name):
                grown.second_stages = grown.second_stages | {
                    chosen.name: contest.for_texts(then.graph, chosen)
                }
            query = reading.one_query(grown.graph, pair=chosen.name, relation=relation, **{end: id})
            tables = answer(grown, [query], wanted, loops=False)
            ends = [name for name in ("head", "tail") if getattr(chosen, name) == type]
            return [row | {name: text for name in ends if row[name] == id} for row in _rows(tables)]

    def missing_links(
        self, relation: str | None = None, *, pair: str | None = None, **options: Any
    ) -> list[Row]:
        """The `top_k` best-scored links of a whole relation, with the options of `predict`."""
        with self.catalogue() as catalogue:
            chosen = reading.choose_pair(self.schema, pair, relation)
            number, side = reading.choose_relation(chosen, relation), reading.choose_side(chosen, None)
            return Answerer(catalogue, chosen, side, Wanted(**options)).missing_links(number).to_pylist()

    def assign(
        self,
        pair: str | None = None,
        *,
        include_known: bool = False,
        min_probability: float | None = None,
        hide: str | Sequence[str] | None = None,
    ) -> list[Row]:
        """The matches of a `one_to_one` pair: each entity has at most one row, and none without a partner.

        Args:
            include_known: List the training, validation and added matches too. Test matches are predicted.
            min_probability: List no less likely match. By default it is 0.4.
            hide: The splits whose matches count as known and are left out. By default all do.
        """
        wanted = Wanted(include_known=include_known, min_probability=min_probability, hide=hide)
        with self.catalogue() as catalogue:
            return assigned_rows(catalogue, pair_to_assign(self.schema, pair), wanted).to_pylist()

    def score(
        self,
        triples: Any,
        relation: str | None = None,
        *,
        pair: str | None = None,
        as_of: Any = None,
        index: bool = False,
    ) -> list[Row]:
        """The `score` and `probability` of each triple in a table, or in a list of tuples or dicts."""
        with self.catalogue() as catalogue:
            requests = reading.read_requests(self.graph, triples, whole=True, pair=pair, relation=relation)
            return list(_rows(score(at_moment(catalogue.searching(index), as_of), requests)))

    def explain(
        self,
        head: str,
        relation: str | None,
        tail: str,
        *,
        pair: str | None = None,
        side: Side | None = None,
        paths: int = 10,
        as_of: Any = None,
        index: bool = False,
    ) -> Row:
        """Why the triple gets its `score`, as the answer to a query for `side`, by default for the tail.

        The `terms` sum to the score. There are also up to that many `paths` between the two entities, the
        `similar_answers` of the query in training, and the `reasons` of a second stage's other evidence.
        """
        with self.catalogue() as catalogue:
            asked = reading.one_query(
                self.graph, whole=True, pair=pair, head=head, relation=relation, tail=tail
            )
            chosen = list(self.schema.pairs.values())[asked.pairs[0]]
            side = reading.choose_side(chosen, side)
            return explain(
                at_moment(catalogue.searching(index), as_of), chosen, side, asked.triples[0], paths
            )

    def similar(self, entity: str, type: str | None = None, *, top_k: int = 10) -> list[Row]:
        """The nearest other entities of its type: `type`, `id`, `name`, and the cosine as `similarity`."""
        with self.catalogue() as catalogue:
            found = reading.one_entity(self.graph, entity, type)
            return nearest(at_moment(catalogue), *found, Wanted(top_k).top_k)

    def outputs(self, triples: Any, relation: str | None = None, *, pair: str | None = None) -> Tensor:
        """What the decoder's `outputs` says of m triples of one pair, in one batch: [m, ...]."""
        with self.catalogue() as catalogue:
            read = reading.read_requests(self.graph, triples, whole=True, pair=pair, relation=relation)
            batches = list(read)
            pairs = {found.name for batch in batches for found, *_ in batch.groups(self.schema)}
            if len(pairs) != 1:
                raise InputError(f"outputs: needs triples of one pair (got {sorted(pairs) or 'none'})")
            numbers = np.concatenate([batch.triples for batch in batches])
            outputs = triple_outputs(at_moment(catalogue), pairs.pop(), numbers)
            assert outputs is not None
            return outputs

    def add_entities(self, type: str, table: Any) -> None:
        """Add entities that training never saw, from a table with the type's columns. Nothing is trained."""
        if type in self.schema.entities:
            check_readable(self, type)
        self._grow(lambda: self.graph.with_entities(type, table))

    def add_triples(self, triples: Any, relation: str | None = None, *, pair: str | None = None) -> None:
        """Add links, from a table or a list of tuples or dicts. An unknown id becomes a new entity.

        Nothing is trained. They count at once as evidence and as known answers, and are saved with the model.
        """
        self._grow(lambda: self.graph.with_triples(triples, relation, pair=pair))

    def _grow(self, make: Callable[[], Graph]) -> None:
        """An error leaves the model as it was."""
        with self.eval().catalogue() as catalogue:
            self._catalogue = grown_catalogue(catalogue, make())
            self.use(self._catalogue.graph)

    def build_index(self, pair: str | None = None, *, recall: float = RECALL) -> list[Row]:
        """Index the candidates of one pair, or of all, so that `index=True` finds this share of the best ten.

        Returns each side's recall and speed on validation queries. The index is saved with the model.
        """
        with self.eval().catalogue() as catalogue:
            return add_indexes(catalogue, pair, recall)

    def on_graph(self, folder: str | os.PathLike[str]) -> Self:
        """This model for a graph with the same relations and other entities, whose training links it reads.

        `folder` has a train file, and may have valid and test files. This model stays with its own graph.
        """
        return on_graph(self, other_graph(self.graph, folder))

    def embed(self, type: str | None = None) -> Vectors:
        """The vectors of all entities of a type, as its encoders give them."""
        if type is None and len(self.schema.entities) > 1:
            raise InputError(f"name the entity type, as there are several: {list(self.schema.entities)}")
        with self.catalogue() as catalogue:
            return _vectors(entity_blocks(at_moment(catalogue), type or next(iter(self.schema.entities))))

    def embed_search(
        self, relation: str | None = None, *, pair: str | None = None, side: Side | None = None
    ) -> SearchVectors:
        """Vectors with which an index such as FAISS gives the answers of `predict`, known links included.

        They are those of the first stage: a second stage is not in them.
        """
        with self.catalogue() as catalogue:
            chosen = reading.choose_pair(self.schema, pair, relation)
            search = Search(at_moment(catalogue), chosen, reading.choose_side(chosen, side))
            queries = search.queries(reading.every_query(self.schema, chosen, relation, search.side))
            return SearchVectors(_vectors(queries), _vectors(search.candidates()), search.metric)

    def evaluate(
        self,
        split: Split = "test",
        *,
        sample: int | None = None,
        candidates: Any = None,
        metrics: Sequence[Metric] = (),
        lists: Sequence[int] = LENGTHS,
        index: bool = False,
    ) -> dict[str, Any]:
        """The metrics of a split's filtered ranks, of `lists` of these lengths, and of probabilities.

        They are exact. With `index` they are those of the index's answers, and have the key `index`.
        """
        with self.catalogue() as catalogue:
            return assess(
                catalogue.searching(index), split, candidates, sample=sample, metrics=metrics, lists=lists
            ).metrics


def assess(catalogue: ModelCatalogue, split: Split, candidates: Any, **options: Any) -> Evaluation:
    """`evaluate`, with `candidates` as a user gives them. Probabilities are measured only without them."""
    graph = catalogue.graph
    pairs = [pair for name, pair in graph.schema.pairs.items() if len(graph.triples(name, split))]
    allowed = allowed_by_type(graph, candidates, (p.answer_type(side) for p in pairs for side in p.sides))
    # A link that repeats gives no answer away, unless a query can see it before it happens.
    for pair in (p for p in pairs if not p.repeats or (p.cut != "global" and p.history == "split")):
        added = KnownAnswers.in_triples(graph.schema, pair, "tail", graph.added(pair.name)[0])
        if len(added) and (count := added.contains(*graph.triples(pair.name, split).T).sum()):
            warn(f"{count:,} {split} triples of {pair.name!r} were added as links, so the model knows them")
    evaluation = evaluate(catalogue, split, candidates=allowed, **options)
    if candidates is None:
        evaluation.metrics.update(calibration_metrics(catalogue, split))
    return evaluation


def _rows(tables: Iterable[pa.Table]) -> Iterator[Row]:
    return (row for table in tables for row in table.to_pylist())


def _vectors(blocks: Iterable[Block]) -> Vectors:
    ids, vectors = zip(*blocks, strict=True)
    return Vectors(pa.concat_arrays(ids).to_pylist(), np.concatenate(vectors))
