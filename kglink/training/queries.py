"""Attaching the tokens of the queries that a transformer reads."""

from collections.abc import Callable

from kglink.batching.sampler import Share
from kglink.model.encoders.text.queries import QueryReader
from kglink.model.link_model import LinkModel
from kglink.schema import GIVEN
from kglink.training.routing import Asking, RoutedBatch


def query_readers(model: LinkModel) -> dict[Asking, QueryReader]:
    return {
        (name, number, side): reader
        for name, pair in model.schema.pairs.items()
        for number, scorer in enumerate(model.scorers[name])
        for side in pair.trained_sides
        if (reader := model.query_reader(scorer, pair, side))
    }


class QueryCollate:
    """A batch's `queries` get a row for each of its triples of the pair."""

    def __init__(self, collate: Callable[[Share], RoutedBatch], readers: dict[Asking, QueryReader]) -> None:
        self.collate, self.readers = collate, readers

    def __call__(self, share: Share) -> RoutedBatch:
        batch = self.collate(share)
        for (pair, number, side), reader in self.readers.items():
            triples, ids = batch.pairs[pair], batch.entities[reader.pair.given_type(side)].ids
            inputs = reader.inputs(ids[triples[:, GIVEN[side]]].numpy(), triples[:, 1].numpy())
            batch.queries[pair, number, side] = inputs
        return batch
