"""Which retriever has the last word on a pair. Evaluation, prediction and calibration all ask here."""

from kglink.ranking.catalogue import Catalogue, Hide
from kglink.ranking.exact_scores import Allowed
from kglink.ranking.first_order import retriever_for
from kglink.ranking.matching.contest import contest_of
from kglink.ranking.matching.contest_ranker import ContestRanker
from kglink.ranking.retriever import Retriever
from kglink.ranking.second_stage.reranker import FinalOrder, Reranker
from kglink.schema import Pair, Side


def final_retriever(
    catalogue: Catalogue, pair: Pair, side: Side, hide: Hide, allowed: Allowed = None
) -> Retriever:
    """The pair's second stage if it has one, and otherwise its first."""
    arguments = catalogue, pair, side, hide, allowed
    return second_retriever(*arguments) or retriever_for(*arguments)


def second_retriever(
    catalogue: Catalogue, pair: Pair, side: Side, hide: Hide, allowed: Allowed = None
) -> FinalOrder | None:
    if not has_second_stage(catalogue, pair, side):
        return None
    return (ContestRanker if contest_of(catalogue, pair.name) else Reranker)(
        catalogue, pair, side, hide, allowed
    )


def has_second_stage(catalogue: Catalogue, pair: Pair, side: Side) -> bool:
    return pair.name in catalogue.second_stages and side in pair.trained_sides
