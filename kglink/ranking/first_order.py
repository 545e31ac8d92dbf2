"""Which retriever searches a pair's first stage: the exact one, or that of an index."""

from kglink.ranking.catalogue import Catalogue, Hide
from kglink.ranking.exact_scores import Allowed, ExactScores
from kglink.ranking.index.index_retriever import IndexRetriever
from kglink.ranking.retriever import ExactRetriever, Retriever
from kglink.schema import Pair, Side


def retriever_for(
    catalogue: Catalogue, pair: Pair, side: Side, hide: Hide, allowed: Allowed = None
) -> Retriever:
    """Mining, prediction, shortlists, calibration and the fitting of weights all get their retriever here."""
    return retriever_on(ExactScores(catalogue, pair, side, hide, allowed))


def retriever_on(exact: ExactScores) -> Retriever:
    """A list of allowed candidates is searched exactly, as few of them may be in the nearest cells."""
    index = exact.catalogue.index_of(exact.pair, exact.side)
    return IndexRetriever(exact, index) if index and exact.allowed is None else ExactRetriever(exact)
