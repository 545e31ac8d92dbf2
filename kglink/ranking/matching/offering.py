"""Finding the possible matches of a pair, and describing them. The processes divide the work."""

from collections.abc import Callable

import numpy as np

from kglink.distributed.world import World
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.evidence.base import Queries
from kglink.ranking.evidence.words.word_overlap import WordOverlap
from kglink.ranking.exact_scores import chunks
from kglink.ranking.first_order import retriever_for
from kglink.ranking.matching.competition import Offers
from kglink.ranking.retriever import Retriever
from kglink.ranking.second_stage.reranker import Reranker
from kglink.ranking.second_stage.stage import SecondStage
from kglink.schema import Pair, Side

BY_WORDS, BY_MODEL = 16, 8  # The offers that each entity brings.
BYTES_TO_MATCH = 6000  # For an entity with a few short columns: its terms, and its offers' features.
ENTITIES_AT_ONCE, OFFERS_AT_ONCE = 4096, 1 << 16


def offers_by_words(
    catalogue: Catalogue, pair: Pair, words: WordOverlap, firsts: tuple[int, int] = (0, 0)
) -> Offers:
    """Those of the heads and the tails from the numbers `firsts` on. Collective."""

    def nearest(side: Side, given: np.ndarray) -> np.ndarray:
        def of_rows(rows: np.ndarray) -> np.ndarray:
            return words.nearest(Queries(catalogue.graph, pair, side, given[rows], 0 * rows), BY_WORDS)

        return _divided(catalogue.world, len(given), ENTITIES_AT_ONCE, of_rows)

    return _offers(catalogue, pair, ("tail", "head"), nearest, firsts)


def features_of(catalogue: Catalogue, pair: Pair, words: WordOverlap, offers: Offers) -> np.ndarray:
    """[e, f], in float16, as there may be millions. Collective."""

    def of_rows(rows: np.ndarray) -> np.ndarray:
        heads, tails = offers.take(rows)
        if pair.symmetric:  # Both directions are one match.
            heads, tails = np.minimum(heads, tails), np.maximum(heads, tails)
        queries = Queries(catalogue.graph, pair, "tail", heads, 0 * heads)
        return words.features(queries, tails[:, None])[:, 0].astype(np.float16)

    return _divided(catalogue.world, len(offers.heads), OFFERS_AT_ONCE, of_rows)


def model_retriever(catalogue: Catalogue, pair: Pair, side: Side, trees: SecondStage | None) -> Retriever:
    """What the model says without words and competition: its first stage, or `trees` on top of that."""
    catalogue = catalogue.first_stage().with_indexes({})  # Offers are kept, for exact requests too.
    if trees is None:
        return retriever_for(catalogue, pair, side, "train")
    catalogue.second_stages[pair.name] = trees
    return Reranker(catalogue, pair, side, "train")


def offers_by_model(
    catalogue: Catalogue, pair: Pair, trees: SecondStage | None, firsts: tuple[int, int] = (0, 0)
) -> Offers:
    """The same by the model's scores."""

    def nearest(side: Side, given: np.ndarray) -> np.ndarray:
        return model_retriever(catalogue, pair, side, trees).top(given, 0 * given, BY_MODEL).ids

    return _offers(catalogue, pair, pair.trained_sides, nearest, firsts)


def model_scores(catalogue: Catalogue, pair: Pair, trees: SecondStage | None, offers: Offers) -> np.ndarray:
    """[e]: the mean over the trained sides. Collective."""
    if not len(offers.heads):
        return np.empty(0)
    triples = np.stack([offers.heads, 0 * offers.heads, offers.tails], 1, dtype=np.int64)
    retrievers = (model_retriever(catalogue, pair, side, trees) for side in pair.trained_sides)
    scores = np.stack([retriever.score_triples(triples) for retriever in retrievers], dtype=np.float64)
    return scores.mean(0)


def _offers(
    catalogue: Catalogue,
    pair: Pair,
    sides: tuple[Side, ...],
    nearest: Callable[[Side, np.ndarray], np.ndarray],
    firsts: tuple[int, int],
) -> Offers:
    found = [np.empty((2, 0), np.int64)]
    for side in sides:
        given = np.arange(firsts[side == "head"], catalogue.graph.schema.entities[pair.given_type(side)])
        if len(given):
            ids = nearest(side, given)
            ends = np.stack([given[(ids >= 0).nonzero()[0]], ids[ids >= 0]])
            found.append(ends if side == "tail" else ends[::-1])
    heads, tails = np.hstack(found)
    if pair.symmetric:
        heads, tails = np.append(heads, tails), np.append(tails, heads)
    is_offer = (heads != tails) | (pair.head != pair.tail)
    return Offers.distinct(heads[is_offer], tails[is_offer])


def _divided(world: World, count: int, length: int, work: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """`work(arange(count))` on every process, of which each does a part, `length` rows at a time."""
    empty = work(np.arange(0))
    found = np.empty((count, *empty.shape[1:]), empty.dtype)
    for chunk in chunks(count, length):
        world.check_stop()
        rows = np.arange(chunk.start, chunk.stop)
        found[chunk] = np.concatenate(world.gather_objects(work(rows[world.part(len(rows))])))
    return found
