"""Fitting the stage of a `one_to_one` pair. The test split has no part in it, even as a filter."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kglink.ranking.catalogue import Catalogue
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.evidence.kinds import BUILT_IN, sources_for
from kglink.ranking.evidence.words.word_overlap import WordOverlap
from kglink.ranking.matching import offering
from kglink.ranking.matching.competition import Offers
from kglink.ranking.matching.contest import Blend, Contest, first_weights, matches_in, sizes_of
from kglink.ranking.matching.odds import fit_weights, lists_of, logits_of, loss_of, settle, teach_itself
from kglink.ranking.second_stage.learning import FEWEST_TRIPLES, Report, fit_second_stage
from kglink.ranking.second_stage.stage import SecondStage
from kglink.schema import ANSWER, GIVEN, Pair
from kglink.support.hashing import seed_of

LONGEST_LIST, JUDGED = 64, 5000
TRIED, FEWEST_FOUND = 300, 0.1  # The model must find that share of so many validation matches.
LEAST_GAIN = 5.0  # In the log-likelihood of the validation matches. Chance would give about 1.


def fit_contest(
    catalogue: Catalogue, pair: Pair, unfitted: Sequence[Evidence], size: int, sample: int | None
) -> Report:
    """Add the stage to the catalogue if there is anything to match by, and say what that is. Collective."""
    graph, nothing = catalogue.graph, np.empty(0, np.int32)
    contest = Contest(
        min(size, LONGEST_LIST), sizes_of(graph, pair), None, np.empty(0), Offers(nothing, nothing), nothing
    )
    unfitted = sources_for(unfitted, graph, pair)
    for source in unfitted:
        if isinstance(source, WordOverlap):
            contest = _with_words(contest, catalogue, pair, source.fit(graph, catalogue.world, pair))
    if len(graph.triples(pair.name, "valid")) >= FEWEST_TRIPLES:
        others, trees = [source for source in unfitted if not isinstance(source, WordOverlap)], None
        # Matches alone form no paths, so the built-in sources need other links.
        if (others and len(graph.schema.pairs) > 1) or any(type(source) not in BUILT_IN for source in others):
            fit_second_stage(catalogue, pair, others, size, sample)
            trees = catalogue.second_stages.pop(pair.name, None)
        contest = _with_model(contest, catalogue, pair, trees)
    if not len(contest.logits):
        reason = "its entities share no words, and no validation matches show that the model finds any"
        return {"kept": False, "reason": reason}
    catalogue.second_stages[pair.name] = contest
    return {"kept": True, "offers": len(contest.logits), "importance": _importance(contest, catalogue, pair)}


def _with_words(contest: Contest, catalogue: Catalogue, pair: Pair, words: WordOverlap) -> Contest:
    world, offers = catalogue.world, offering.offers_by_words(catalogue, pair, words)
    if not len(offers.heads):
        return contest
    features = offering.features_of(catalogue, pair, words, offers)
    taken = matches_in(pair, catalogue.graph.triples(pair.name, "train"))
    for fitted in teach_itself(offers, features, first_weights(words), contest.sizes, taken):
        world.check_stop()
        weights, bonus = fitted
    weights, bonus = world.gather_objects((weights, bonus))[0]  # Another kind of CPU may round differently.
    logits = logits_of(features, weights).astype(np.float32)
    return replace(contest, words=words, weights=weights, offers=offers, logits=logits, bonus=bonus)


def _with_model(contest: Contest, catalogue: Catalogue, pair: Pair, trees: SecondStage | None) -> Contest:
    """The model knows its training matches by heart, so only validation can tell how far to trust it."""
    graph, side = catalogue.graph, pair.trained_sides[0]
    tried = np.random.default_rng(seed_of("contest")).permutation(graph.triples(pair.name, "valid"))[:TRIED]
    top = offering.model_retriever(catalogue, pair, side, trees).top(
        tried[:, GIVEN[side]], tried[:, 1], offering.BY_MODEL
    )
    is_found = (top.ids == tried[:, [ANSWER[side]]]).any(1)
    if is_found.mean() < FEWEST_FOUND:
        return contest
    # A search of all vectors is slow, so it has to find matches that the words have missed.
    is_missed = ~np.isin(Offers(tried[:, 0], tried[:, 2]).keys, contest.offers.keys)
    proposes = bool((is_found & is_missed).mean() > 0.01)
    offers = contest.offers | offering.offers_by_model(catalogue, pair, trees) if proposes else contest.offers

    taken, valid = (matches_in(pair, graph.triples(pair.name, split)) for split in ("train", "valid"))
    free = offers.take(offers.are_free(taken))
    if not len(matches := np.flatnonzero(np.isin(free.keys, valid.keys))):
        return contest
    lists, plain = lists_of(free, matches), replace(contest, blend=Blend(1, 1, 0, proposes), trees=trees)
    *of_words, scores = plain.terms(catalogue, pair, free.take(lists.rows)).values()
    mean, scale = scores.mean(), scores.std() or 1
    features = np.stack([sum(of_words, 0 * scores), (scores - mean) / scale], 1)
    losses = []
    for used in (np.array([1, 0]), np.array([1, 1])):
        weights = fit_weights(features * used, lists, np.array([1.0, 0, 0]))
        losses.append(loss_of(logits_of(features * used, weights), lists) / 2)  # Each match is in two lists.
    by_words, by_model, constant = (weights / [1, scale, 1]).tolist()
    blend = Blend(by_words, by_model, float(constant - by_model * mean), proposes)
    blend, gain = catalogue.world.gather_objects((blend, losses[0] - losses[1]))[0]
    if gain < LEAST_GAIN or blend.model <= 0:
        return contest
    contest = replace(contest, blend=blend, trees=trees, offers=offers)
    logits = np.sum(list(contest.terms(catalogue, pair, offers).values()), 0).astype(np.float32)
    bonus, _ = settle(offers, logits, contest.sizes, taken, contest.bonus)
    return replace(contest, logits=logits, bonus=catalogue.world.gather_objects(bonus)[0])


def _importance(contest: Contest, catalogue: Catalogue, pair: Pair) -> dict[str, float]:
    """The share of all text, each pair of columns and the model in the spread of some offers' logits."""
    some = contest.offers.take(np.arange(0, len(contest.logits), len(contest.logits) // JUDGED + 1))
    terms = contest.terms(catalogue, pair, some)
    if contest.words:
        del terms[contest.words.kind]
        factor = contest.blend.words if contest.blend else 1
        parts = offering.features_of(catalogue, pair, contest.words, some) * contest.weights[:-1] * factor
        owners = np.array([view.name for view in contest.words.views for _ in view.names])
        terms |= {name: parts[:, owners == name].sum(1) for name in owners.tolist()}
    spreads = {name: float(values.std()) for name, values in terms.items()}
    total = sum(spreads.values()) or 1
    return {
        name: round(spreads[name] / total, 4) for name in sorted(spreads, key=lambda name: -spreads[name])
    }
