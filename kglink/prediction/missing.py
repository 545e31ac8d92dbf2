"""The best-scored missing links of a whole relation."""

import numpy as np
import pyarrow as pa

from kglink.prediction.answers import CHUNK_ROWS, Answerer
from kglink.prediction.rows import link_rows, no_rows
from kglink.ranking.exact_scores import QUERY_CHUNK
from kglink.ranking.retriever import TopK
from kglink.schema import ANSWER, GIVEN


def missing_links(answerer: Answerer, relation: int) -> pa.Table:
    """Ask every entity's query, and keep the best links of them all. Collective.

    A symmetric link is listed once, in its better direction. `query` is the number of the entity that asked.
    """
    graph, pair, side, wanted = answerer.graph, answerer.pair, answerer.side, answerer.wanted
    count, length = graph.schema.entities[pair.given_type(side)], 16 * CHUNK_ROWS // answerer.k
    length = min(max(length, 1), QUERY_CHUNK)
    links, scores = np.empty((0, 2), np.int64), np.empty(0, np.float32)
    for start in range(0, count, length):
        given = np.arange(start, min(start + length, count))
        top, _ = answerer.top(given, np.full(len(given), relation), loops=False)
        good = top.scores > (scores[-1] if len(scores) == wanted.top_k else -np.inf)
        links = np.concatenate([links, np.stack([given[good.nonzero()[0]], top.ids[good]], 1)])
        scores = np.concatenate([scores, top.scores[good]])
        order = np.argsort(-scores, kind="stable")
        if pair.relations[relation] in pair.symmetric:
            order = order[np.sort(np.unique(np.sort(links[order]), axis=0, return_index=True)[1])]
        links, scores = links[order[: wanted.top_k]], scores[order[: wanted.top_k]]
    if not len(links):
        return no_rows(graph)

    triples = np.full((len(links), 3), relation)
    triples[:, [GIVEN[side], ANSWER[side]]] = links
    found = answerer.probabilities(links[:, 0], triples[:, 1], TopK(links[:, 1:], scores[:, None]))[:, 0]
    rows = link_rows(graph, pair, links[:, 0], triples, scores, found)
    return rows if wanted.min_probability is None else rows.filter(found >= wanted.min_probability)
