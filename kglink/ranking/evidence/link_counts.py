"""How many training links of the query's relation a candidate has already."""

import numpy as np

from kglink.data.known import KnownAnswers
from kglink.ranking.evidence.base import Evidence, Queries, Reason, link_of

PROPOSED, SHOWN = 16, 5


class LinkCounts(Evidence):
    names = dict.fromkeys(("unlinked", "links"), 0.0)
    is_prior = True

    def propose(self, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """The candidates with the most links."""
        every = np.arange(queries.graph.schema.entities[queries.pair.answer_type(queries.side)])
        ids = np.empty((len(queries.given), min(PROPOSED, len(every))), np.int64)
        for relation in np.unique(queries.relations):
            order = np.argsort(-_reverse(queries).counts(every, relation), kind="stable")
            ids[queries.relations == relation] = order[:PROPOSED]
        return ids, self.features(queries, ids)

    def features(self, queries: Queries, candidates: np.ndarray) -> np.ndarray:
        links = _reverse(queries).counts(candidates, queries.relations[:, None])
        return np.stack([links == 0, np.log1p(links)], -1)

    def why(self, query: Queries, candidate: int) -> list[Reason]:
        graph, pair, side, _, (relation,) = query
        _, others = _reverse(query).of(np.array([candidate]), query.relations)
        links = [link_of(graph, pair, side, other, relation, candidate) for other in others[:SHOWN]]
        return [Reason(f"{pair.relations[relation]} links with this {side}: {len(others)}", links)]


def _reverse(queries: Queries) -> KnownAnswers:
    return queries.graph.known(queries.pair.name, "head" if queries.side == "tail" else "tail", "train")
