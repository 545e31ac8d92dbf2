"""A triple's score as a sum of named terms."""

import numpy as np

from kglink.ranking.catalogue import Catalogue
from kglink.ranking.exact_scores import ExactScores, exact_arithmetic
from kglink.ranking.final_order import final_retriever
from kglink.ranking.matching.competition import Offers
from kglink.ranking.matching.contest_ranker import ContestRanker
from kglink.ranking.second_stage.reranker import FinalOrder, Reranker
from kglink.ranking.second_stage.shortlists import owners_of_columns
from kglink.schema import ANSWER, GIVEN, Pair, Side

Terms = dict[str, float]


def score_and_terms(catalogue: Catalogue, pair: Pair, side: Side, triple: np.ndarray) -> tuple[float, Terms]:
    """The score that `predict` gives to this answer, and the terms that sum to it. Collective."""
    retriever = final_retriever(catalogue, pair, side, None)
    score = float(retriever.score_triples(triple[None])[0])
    given, relations, answers = triple[[GIVEN[side], 1, ANSWER[side]], None]
    if not isinstance(retriever, FinalOrder):
        return score, _of_first_stage(retriever.exact, given, relations, answers)
    terms = {}
    if isinstance(retriever, Reranker):
        terms = _of_trees(retriever, given, relations, answers)
    elif isinstance(retriever, ContestRanker) and answers[0] in retriever.ordered(given, relations).ids:
        found = retriever.stage.terms(catalogue, pair, Offers(triple[:1], triple[2:]))
        terms = {name: float(values[0]) for name, values in found.items()}
    if terms:
        rest = "rivals"  # The competition among the candidates, and the chance that there is no answer.
    else:
        terms = _of_first_stage(retriever.exact, given, relations, answers)
        rest = (
            "training_link" if retriever.trained.contains(given, relations, answers)[0] else "not_shortlisted"
        )
    return score, terms | {rest: score - sum(terms.values())}


def _of_first_stage(
    exact: ExactScores, given: np.ndarray, relations: np.ndarray, answers: np.ndarray
) -> Terms:
    with exact_arithmetic(exact.world.device):
        queries = exact.encode(given, relations)
        values = exact.terms_of_lists(queries, answers[:, None])[0, 0] * queries.weights[0]
    names = [f"scorer_{number}" for number in range(len(exact.scorers))]
    names += [name for source in exact.evidence for name in source.names]
    return dict(zip(names, values.tolist(), strict=True))


def _of_trees(reranker: Reranker, given: np.ndarray, relations: np.ndarray, answers: np.ndarray) -> Terms:
    """What each source adds to the candidate's logit, or nothing if that is not on the shortlist."""
    exact, stage, terms = reranker.exact, reranker.stage, {}
    listed = reranker.shortlister(given, relations)  # One process gets the list, and the others none.
    for features in listed.features[listed.ids == answers[0]]:
        shares = stage.shares(reranker.fold_keys(given, relations))[0]
        values = shares @ np.stack([trees.contributions(features) for trees in stage.trees])
        owners = np.array(owners_of_columns(len(exact.scorers), stage.sources))
        terms = {name: float(values[owners == name].sum()) for name in owners.tolist()}
    return max(exact.world.gather_objects(terms), key=len)
