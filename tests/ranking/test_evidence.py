"""The second stage's sources of evidence, against plain versions written here."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest

import kglink
from kglink.data import adjacency
from kglink.ranking.evidence import item_to_item
from kglink.ranking.evidence.kinds import KINDS, chosen_sources, sources_for
from kglink.ranking.evidence.link_counts import Degrees
from kglink.ranking.evidence.link_groups import link_groups
from kglink.ranking.evidence.neighbourhoods import CandidateRules, QueryRules, SharedNeighbours
from kglink.ranking.evidence.portable import profiles, walks
from tests.towns import neighbours_in, read_links, write_towns
from tests.toy import toy_trainer

ASKED = [("speaks", "tail", "speaks"), ("kin", "head", "grandparent"), ("kin", "head", "friend")]


@pytest.fixture(scope="module")
def towns(tmp_path_factory):
    config = write_towns(tmp_path_factory.mktemp("towns"))
    return toy_trainer(config).graph, read_links(config.parent, split="train")


@pytest.fixture(params=ASKED, ids=lambda asked: asked[2])
def asked(towns, request):
    """Some queries, with the ids of their entities and of all candidates, and a plain view of the graph."""
    (graph, links), (name, side, relation) = towns, request.param
    pair, given = graph.schema.pairs[name], np.arange(0, 400, 37)
    queries = kglink.Queries(graph, pair, side, given, np.full(len(given), pair.relations.index(relation)))
    ids = [graph.entities[type].ids.to_pylist() for type in (pair.given_type(side), pair.answer_type(side))]
    label = relation, side == "tail" or relation == "friend"
    return queries, [ids[0][number] for number in given], ids[1], Plain(links), label


class Plain:
    def __init__(self, links):
        self.links = neighbours_in(links)

    def answers(self, entity, label):
        return {other for *own, other in self.links[entity] if tuple(own) == label}

    def holders(self, entity):
        """For each of the entity's links, the others that have it too."""
        return [self.answers(other, back((r, way))) - {entity} for r, way, other in self.links[entity]]


def back(label):
    return label[0], label[0] == "friend" or not label[1]


def features_of(source, queries, candidates):
    fitted = source.fit(queries.graph, kglink.World(), queries.pair)
    return fitted.features(queries, np.arange(len(candidates))[None].repeat(len(queries.given), 0))


def best_second_and_sum(confidences):
    return [*sorted([*confidences, 0, 0], reverse=True)[:2], sum(confidences)]


def test_rules_with_a_constant_of_the_query(asked):
    queries, given, candidates, plain, label = asked
    expected = []
    for entity in given:
        peers = [[own for p in group if (own := plain.answers(p, label))] for group in plain.holders(entity)]
        for candidate in candidates:
            shares = [sum(candidate in own for own in group) / (len(group) + 3) for group in peers]
            expected.append(best_second_and_sum(shares))
    found = features_of(QueryRules(), queries, candidates)[..., :3].reshape(-1, 3)
    assert found.any() and found == pytest.approx(np.array(expected), abs=1e-6)


def test_rules_with_a_constant_of_the_candidate(asked):
    queries, given, candidates, plain, label = asked
    found, compared = features_of(CandidateRules(), queries, candidates), 0
    for row, entity in enumerate(given):
        known = plain.answers(entity, label)
        for column, candidate in enumerate(candidates):
            if candidate not in known:
                shares = [len(group & known) / (len(group) + 3) for group in plain.holders(candidate)]
                assert found[row, column, :3] == pytest.approx(best_second_and_sum(shares), abs=1e-6)
                compared += any(shares)
    assert compared or label[0] == "speaks"  # Nobody speaks two languages, so no language resembles another.


def test_shared_neighbours(asked):
    queries, given, candidates, plain, _ = asked
    near = {entity: {other for *_, other in links} - {entity} for entity, links in plain.links.items()}
    found = features_of(SharedNeighbours(), queries, candidates)
    for row, entity in enumerate(given):
        for column, candidate in enumerate(candidates):
            degrees = [len(plain.links[n]) for n in near[entity] & near[candidate] if entity != candidate]
            expected = len(degrees), sum(1 / math.log(d) for d in degrees), sum(1 / d for d in degrees)
            assert found[row, column, :3] == pytest.approx(expected, abs=1e-5)
    assert found.any()


def test_link_counts(asked):
    queries, given, candidates, plain, label = asked

    def counts(entity, label):
        return [*(len(plain.answers(entity, way)) for way in (label, back(label))), len(plain.links[entity])]

    expected = [[counts(other, back(label)) + counts(own, label) for other in candidates] for own in given]
    assert features_of(Degrees(), queries, candidates)[..., :6].tolist() == expected


def test_item_to_item_is_a_ridge_regression_of_each_item_on_the_others(asked, monkeypatch):
    monkeypatch.setattr(item_to_item, "KEPT_WEIGHTS", 400)
    queries, given, candidates, plain, label = asked
    baskets = [plain.answers(e, own) for e in plain.links for own in {link[:2] for link in plain.links[e]}]
    holds = np.array([[candidate in basket for candidate in candidates] for basket in baskets], float)
    penalty = item_to_item.PENALTY * holds.sum(0).mean()
    known = np.array([[c in plain.answers(entity, label) for c in candidates] for entity in given])
    found = features_of(item_to_item.ItemToItem(), queries, candidates)[..., 0]
    for column in found.max(0).argsort()[-3:]:
        others = holds * (np.arange(len(candidates)) != column)
        weights = np.linalg.solve(
            others.T @ others + penalty * np.eye(len(candidates)), others.T @ holds[:, column]
        )
        assert found[:, column] == pytest.approx(known @ weights * ~known[:, column], abs=1e-4)


def test_proposals_agree_with_features_and_reasons_show_training_links(asked, towns):
    queries, shown = asked[0], 0
    for unfitted in sources_for(chosen_sources(KINDS, queries.graph), queries.graph, queries.pair):
        source = unfitted.fit(queries.graph, kglink.World(), queries.pair)
        ids, features = source.propose(queries)
        assert all(len(set(row[row >= 0])) == (row >= 0).sum() for row in ids)
        assert source.features(queries, ids.clip(min=0))[ids >= 0] == pytest.approx(features[ids >= 0])
        nobody = queries._replace(given=queries.given[:0], relations=queries.relations[:0])
        assert source.propose(nobody)[1].shape == (0, *features.shape[1:])
        for row in np.flatnonzero(ids[:, 0] >= 0):
            query = queries._replace(given=queries.given[[row]], relations=queries.relations[[row]])
            links = [link for reason in source.why(query, int(ids[row, 0])) for link in reason.links]
            assert set(links) <= set(towns[1])
            shown += len(links)
    assert shown


def test_a_large_graphs_index_is_mapped_from_the_cache(towns, monkeypatch):
    expected = link_groups(towns[0])
    monkeypatch.setattr(adjacency, "FEWEST_MAPPED", 0)
    first = link_groups(kglink.Graph.open(towns[0].folder))
    assert all(map(np.array_equal, first, expected)) and not first.members.flags.owndata
    monkeypatch.setattr(adjacency.Adjacency, "_sort_links", lambda *_: pytest.fail("sorted again"))
    assert np.array_equal(link_groups(kglink.Graph.open(towns[0].folder)).twins, expected.twins)


def plain_walks(plain, home):
    """Those of up to two links that do not come back: their labels, their nodes and their probability."""
    yield (), (home,), 1
    for *first, middle in plain.links[home]:
        if middle != home:
            yield (tuple(first),), (middle,), (mass := 1 / len(plain.links[home]))
            for *second, end in plain.links[middle]:
                if end != home:
                    yield (tuple(first), tuple(second)), (middle, end), mass / len(plain.links[middle])


def test_the_rules_of_walks_are_counted_with_each_answer_held_out(asked):
    queries, entities, candidates, plain, label = asked
    hits, tries, is_candidate = Counter(), Counter(), set(candidates)
    for home in list(plain.links):
        answers, reached = plain.answers(home, label), set()
        for body, nodes, _ in plain_walks(plain, home) if answers else ():
            if body[:1] != (label,) or (len(answers) > 1 and nodes[0] != nodes[-1]):
                reached.add((body, nodes[-1]))
        hits.update(body for body, end in reached if end in answers)
        tries.update(body for body, end in reached if end in is_candidate)
    source, world = walks.Walks(2), kglink.World()
    once = source.fit(queries.graph, world, queries.pair)
    for copies, fitted in ((1, once), (2, once.carried_to(queries.graph, world, queries.pair))):
        found = fitted.features(queries, np.arange(len(candidates))[None])
        found = np.expm1(found[..., [walks.NAMES.index(name) for name in ("path_best", "mass")]])
        for home, own in zip(entities, found * walks.SMALLEST, strict=True):
            expected = defaultdict(lambda: [0, 0])
            for body, (*_, end), mass in plain_walks(plain, home):
                if end not in plain.answers(home, label):
                    confidence = copies * hits[body] / (copies * tries[body] + 5)
                    expected[end] = [max(expected[end][0], confidence), expected[end][1] + mass]
            assert own == pytest.approx(np.array([expected[id] for id in candidates]), abs=1e-5)
    assert found[..., 0].any()


def test_a_profile_fits_as_often_as_its_holders_have_the_asked_link(asked):
    queries, _, candidates, plain, label = asked
    labels = {entity: Counter(link[:2] for link in links) for entity, links in plain.links.items()}

    def fit(other):
        holders = [own for own in labels.values() if other in own]
        return sum(own[back(label)] > (other == back(label)) for own in holders) / (len(holders) + 2)

    expected = [max(map(fit, labels.get(id, ())), default=0) for id in candidates]
    found = features_of(profiles.Profiles(), queries, candidates)[0, :, profiles.NAMES.index("best_fit")]
    assert np.expm1(found) * profiles.SMALLEST == pytest.approx(expected) and max(expected) > 0
