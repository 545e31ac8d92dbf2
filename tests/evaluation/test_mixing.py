"""Fitted weights and evidence from the graph, against plain versions written here."""

import json
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
import torch

import kglink
from kglink.evaluation.calibration.probabilities import fit_calibration
from kglink.evaluation.calibration.weight_fitting import fit_score_weights
from kglink.ranking import exact_scores, filtered_ranks, first_order, retriever
from kglink.ranking.evidence import paths
from kglink.ranking.evidence.base import Evidence, Queries, Reason
from kglink.ranking.evidence.link_counts import LinkCounts
from kglink.ranking.evidence.path_shares import PathShares
from kglink.ranking.score_weights import ScoreWeights
from kglink.training.mining import write_lists
from tests.answering import json_lines, links_of
from tests.processes.cases import all_weights
from tests.toy import WORDS, toy_trainer, write_table

PEOPLE = 120


def write_family(folder, test_seed=0):
    """`grandparent` follows from two `parent` links. `likes` joins people whose names share a word."""
    random = np.random.default_rng(0)
    write_table(folder / "people.csv", ["id", "name"], [(n, WORDS[n % 30]) for n in range(PEOPLE)])
    parent = random.permutation(PEOPLE)
    links = [(n, "grandparent", parent[parent[n]]) for n in range(PEOPLE)]
    links += [(n, "likes", (n + 30) % PEOPLE) for n in range(PEOPLE)]
    links = [links[n] for n in random.permutation(len(links))]
    splits = {"train": links[100:] + [(n, "parent", parent[n]) for n in range(PEOPLE)], "valid": links[:60]}
    splits["test"] = links[60:100]
    if test_seed:  # Rivals of the validation and training answers, which a filter or a mask would hide.
        splits["test"] = [(h, r, (t + test_seed) % PEOPLE) for h, r, t in links[:60] + links[100:]]
    for split, rows in splits.items():
        write_table(folder / f"{split}.csv", ["head", "relation", "tail"], rows)
    scorers = [{"encoders": ["embedding"]}, {"encoders": ["ngrams"], "decoder": "dot"}]
    config = {
        "entities": {
            "e": {"file": "people.csv", "encoders": ["embedding", {"kind": "ngrams", "buckets": 997}]}
        },
        "pairs": {"kin": {"head": "e", "tail": "e", "scorers": scorers, **{s: f"{s}.csv" for s in splits}}},
        "dim": 16,
        "train": {"epochs": 3, "eval_epochs": 3, "precision": "fp32", "mix": {"paths": 3}},
        "wandb": {"mode": "disabled"},
        "output": str(folder / "run"),
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


def trained(folder, *overrides, **family):
    trainer = toy_trainer(write_family(folder, **family), *overrides)
    trainer.train()
    return trainer.model


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    trained(folder := tmp_path_factory.mktemp("family"))
    return folder / "run"


@pytest.fixture
def model(run):
    return kglink.LinkPredictor.from_pretrained(run)


def weights_of(model):
    return np.array(model.records["mix"]["kin"]["weights"])


def plain_walks(graph, node, longest, hidden=None):
    """(labels, node, probability) of each walk. A node is a type and a number."""
    links = defaultdict(list)
    for name, pair in graph.schema.pairs.items():
        for head, relation, tail in graph.triples(name, "train").tolist():
            back = "tail" if pair.relations[relation] in pair.symmetric else "head"
            links[pair.head, head].append(((name, relation, "tail"), (pair.tail, tail)))
            links[pair.tail, tail].append(((name, relation, back), (pair.head, head)))

    def onward(labels, nodes, mass):
        yield labels, nodes[-1], mass
        mass /= max(len(links[nodes[-1]]), 1)
        for label, target in links[nodes[-1]] if len(labels) < longest and mass >= paths.LEAST_MASS else ():
            if target not in (node, *nodes[-2:-1]) and (labels or (label, target) != hidden):
                yield from onward((*labels, label), [*nodes, target], mass)

    return list(onward((), [node], 1.0))


def label_of(pair, relation, side):
    return pair.name, relation, "tail" if pair.relations[relation] in pair.symmetric else side


def plain_rules(graph, pair, longest):
    hits, tries = Counter(), Counter()
    triples = graph.triples(pair.name, "train")
    for side in pair.trained_sides:
        flip = slice(None, None, 1 if side == "tail" else -1)
        known, type = {tuple(row[flip]) for row in pair.both_ways(triples).tolist()}, pair.answer_type(side)
        for given, relation, answer in triples[:, flip].tolist():
            asked = label_of(pair, relation, side)
            found = plain_walks(graph, (pair.given_type(side), given), longest, (asked, (type, answer)))
            for labels, (_, end) in {(labels, end) for labels, end, _ in found if end[0] == type}:
                hits[asked, labels] += end == answer
                tries[asked, labels] += end == answer or (given, relation, end) not in known
    return {rule: count / (tries[rule] + 5) for rule, count in hits.items() if count >= 2}


def test_rules_are_counted_exactly_when_a_query_nominates_only_some(toy_graph, monkeypatch):
    monkeypatch.setattr(paths, "CHUNK", 7)
    pair, world = toy_graph.schema.pairs["wrote"], kglink.World()
    whole = paths.Paths(4).fit(toy_graph, world, pair)
    monkeypatch.setattr(paths, "NOMINATED", 2)
    some = paths.Paths(4).fit(toy_graph, world, pair)
    assert 0 < len(some.paths) < len(whole.paths)
    assert some.confidences.tolist() == whole.confidences[whole.paths.searchsorted(some.paths)].tolist()


def test_a_rules_chance_is_shared_among_its_new_candidates_by_their_walks(toy_graph):
    pair, world = toy_graph.schema.pairs["wrote"], kglink.World()
    source, triples = PathShares(3, 2048).fit(toy_graph, world, pair), toy_graph.triples("wrote", "train")
    known, hits, asked = set(map(tuple, triples.tolist())), Counter(), Counter()

    def by_rule(head, relation, answer=None):
        label, found = label_of(pair, relation, "tail"), defaultdict(Counter)
        for labels, (type, end), mass in plain_walks(
            toy_graph, (pair.head, head), 3, (label, (pair.tail, answer))
        ):
            if type == pair.tail and (end == answer or (head, relation, end) not in known):
                found[relation, labels][end] += mass
        return found

    for head, relation, answer in triples.tolist():
        for rule, masses in by_rule(head, relation, answer).items():
            hits[rule], asked[rule] = hits[rule] + (answer in masses), asked[rule] + 1
    heads, tails = (np.arange(toy_graph.schema.entities[type]) for type in (pair.head, pair.tail))
    expected = np.zeros((len(heads), len(tails)))
    for head in heads.tolist():
        for rule, masses in by_rule(head, 0).items():
            for end, mass in masses.items():
                expected[head, end] += (
                    (hits[rule] >= 2) * hits[rule] / (asked[rule] + 5) * mass / masses.total()
                )
    found = source.features(Queries(toy_graph, pair, "tail", heads, 0 * heads), tails[None])
    shares = np.expm1(found[..., list(source.names).index("shares")]) / 2048
    assert expected.any() and shares == pytest.approx(expected)


@pytest.mark.parametrize("name", ["wrote", "related"])
def test_the_terms_of_evidence_equal_those_of_plain_walks_over_all_pairs(toy_graph, name, monkeypatch):
    monkeypatch.setattr(paths, "LEAST_MASS", 1 / 300)  # Some walks then stop early.
    pair = toy_graph.schema.pairs[name]
    source, expected = paths.Paths(3).fit(toy_graph, kglink.World(), pair), plain_rules(toy_graph, pair, 3)
    assert len(expected) > 2 and sorted(source.confidences) == pytest.approx(
        sorted(expected.values()), abs=1e-6
    )
    for side in pair.trained_sides:
        given, relations = np.divmod(np.arange(2 * toy_graph.schema.entities[pair.given_type(side)]), 2)
        queries = Queries(toy_graph, pair, side, given, relations)
        described = source.features(
            queries, np.arange(toy_graph.schema.entities[pair.answer_type(side)])[None]
        )
        for entity, relation, of_all, ids, terms in zip(
            given, relations, described, *source.propose(queries), strict=True
        ):
            assert (of_all[ids[ids >= 0]] == terms[ids >= 0]).all() and not np.delete(
                of_all, ids[ids >= 0], 0
            ).any()
            by_end = defaultdict(list)
            for labels, (type, end), mass in plain_walks(toy_graph, (pair.given_type(side), entity), 3):
                if type == pair.answer_type(side):
                    by_end[end].append((labels, mass))
            assert sorted(ids[ids >= 0]) == sorted(by_end) and not terms[ids < 0].any()
            for end, row in zip(ids[ids >= 0], terms, strict=False):
                walked = {labels for labels, _ in by_end[end]}
                shares = [expected.get((label_of(pair, relation, side), labels), 0) for labels in walked]
                plain = [np.log1p(1000 * max(shares)), np.log1p(1000 * sum(shares)), -np.log1p(-max(shares))]
                plain.append(np.log1p(300 * sum(mass for _, mass in by_end[end])))
                plain += [1 in map(len, walked), () in walked]
                assert row == pytest.approx(np.array(plain, float), abs=1e-4)


@pytest.mark.parametrize("name", ["wrote", "related"])
@pytest.mark.parametrize("side", ["tail", "head"])
def test_link_counts_describe_propose_and_explain_by_training_links(toy_graph, name, side):
    pair, end = toy_graph.schema.pairs[name], 2 if side == "tail" else 0
    ids, training = (
        toy_graph.entities[pair.answer_type(side)].ids.to_pylist(),
        links_of(toy_graph, name, ["train"]),
    )
    own = [
        [{link for link in training if (link[1], link[end]) == (r, id)} for id in ids] for r in pair.relations
    ]
    counts = np.array([[len(links) for links in row] for row in own])
    source = LinkCounts().fit(toy_graph, kglink.World(), pair)
    queries = Queries(toy_graph, pair, side, np.zeros(2, int), np.arange(2))
    expected = np.stack([counts == 0, np.log1p(counts)], -1)
    assert source.features(queries, np.arange(len(ids))[None]) == pytest.approx(expected)
    for relation, (proposed, features) in enumerate(zip(*source.propose(queries), strict=True)):
        assert counts[relation, proposed].tolist() == sorted(counts[relation], reverse=True)[:16]
        assert features == pytest.approx(expected[relation, proposed])
        (reason,) = source.why(
            Queries(toy_graph, pair, side, np.array([0]), np.array([relation])), proposed[0]
        )
        most = counts[relation].max()
        assert reason.text == f"{pair.relations[relation]} links with this {side}: {most}"
        # A symmetric link is shown in the direction in which it is stored.
        shown = {link if link[end] == ids[proposed[0]] else link[::-1] for link in reason.links}
        assert len(shown) == min(most, 5) and shown <= own[relation][proposed[0]]


@pytest.mark.parametrize("name", ["wrote", "related"])
@pytest.mark.parametrize("side", ["tail", "head"])
def test_paths_explain_by_chains_of_training_links(toy_graph, name, side):
    pair = toy_graph.schema.pairs[name]
    source = paths.Paths(3).fit(toy_graph, kglink.World(), pair)
    training = {link for other in toy_graph.schema.pairs for link in links_of(toy_graph, other, ["train"])}
    given, answers = (
        toy_graph.entities[t].ids.to_pylist() for t in (pair.given_type(side), pair.answer_type(side))
    )
    walked, lengths = plain_walks(toy_graph, (pair.given_type(side), 1), 3), set()
    for candidate, id in enumerate(answers):
        reasons = source.why(Queries(toy_graph, pair, side, np.array([1]), np.array([0])), candidate)
        end = pair.answer_type(side), candidate
        assert len(reasons) == len({labels for labels, node, _ in walked if labels and node == end})
        confidences = [float(reason.text.split()[-1]) for reason in reasons]
        assert confidences == sorted(confidences, reverse=True)
        for _, links in reasons:
            at = given[1]
            for head, _, tail in links:
                at = {head: tail, tail: head}[at]
            assert at == id and set(links) <= training
            lengths.add(len(links))
    assert 3 in lengths


def test_a_saved_rule_says_that_a_grandparent_is_a_parents_parent(model):
    graph, pair = model.graph, model.schema.pairs["kin"]
    source, _ = ScoreWeights.from_dict(model.records["mix"]["kin"]).evidence
    assert source.save() == paths.Paths(3).fit(graph, kglink.World(), pair).save()
    triples = graph.triples("kin", "test")
    head, relation, tail = triples[triples[:, 1] == pair.relations.index("grandparent")][0]
    for side, given, answer, words in (
        ("tail", head, tail, "parent"),
        ("head", tail, head, "parent backwards"),
    ):
        best = source.why(Queries(graph, pair, side, np.array([given]), np.array([relation])), answer)[0]
        assert best.text.startswith(f"{words}, then {words}: confidence 0.9")


class Steps(Evidence):
    """Proposes the entity whose number is the relation's most common step away."""

    names = dict.fromkeys(["usual_step"], 0.0)

    def __init__(self, steps=()):
        self.steps = np.array(steps)

    def fit(self, graph, world, pair):
        heads, relations, tails = graph.triples(pair.name, "train").T
        steps = (tails - heads) % PEOPLE
        return Steps([np.bincount(steps[relations == r]).argmax() for r in range(len(pair.relations))])

    def propose(self, queries):
        steps = self.steps[queries.relations] * (1 if queries.side == "tail" else -1)
        return (queries.given + steps)[:, None] % PEOPLE, np.ones((len(steps), 1, 1))

    def why(self, query, candidate):
        return [Reason("the usual step", [])] if candidate in self.propose(query)[0] else []

    def save(self):
        return {"steps": self.steps.tolist()}

    @classmethod
    def load(cls, record):
        return cls(record["steps"])


@pytest.mark.parametrize("longest", [0, 1], ids=["alone", "beside the others"])
@pytest.mark.parametrize("in_doubt", [0.02, -1], ids=["screened", "exact"])
def test_a_source_of_ones_own_is_fitted_saved_and_ranked_by(model, monkeypatch, longest, in_doubt):
    monkeypatch.setattr(filtered_ranks, "MOST_IN_DOUBT", in_doubt)
    with model.catalogue() as catalogue:
        catalogue.score_weights = fit_score_weights(catalogue, paths=longest)
        without = model.evaluate()["by_relation"]["likes"]["mrr"]
        fitted = fit_score_weights(catalogue, paths=longest, custom=[Steps()])["kin"]
        record = json.loads(json.dumps(fitted.to_dict()))
        catalogue.score_weights = {"kin": ScoreWeights.from_dict(record, custom=[Steps])}
    assert fitted.weights.shape[1] == 2 + 8 * longest + 1
    assert model.evaluate()["by_relation"]["likes"]["mrr"] > 0.95 > without
    (best,) = model.predict(head="3", relation="likes", top_k=1, include_known=True)
    assert best["tail"] == "33" and model.score([("3", "likes", "33")])[0]["score"] == best["score"]


def test_mining_prediction_calibration_and_fitting_all_ask_the_retriever(model, monkeypatch, tmp_path):
    class EvenOnly(retriever.Retriever):
        """Like an index, it misses candidates, and scores exactly those that it finds."""

        def search(self, queries, k):
            searches.append(k)
            ids = np.tile(np.arange(0, PEOPLE, 2), (len(queries), 1))
            scores = (
                (self.exact.terms_of_lists(queries, ids) * queries.weights[:, None]).sum(2).float().numpy()
            )
            order = np.argsort(-scores, kind="stable")
            top = retriever.TopK(np.take_along_axis(ids, order, 1), np.take_along_axis(scores, order, 1))
            known = self.exact.known
            if known is not None:
                top = top.without(known.contains(queries.given[:, None], queries.relations[:, None], top.ids))
            return top.first(k)

    searches, every = [], model.predict(head="3", relation="likes", top_k=PEOPLE)
    monkeypatch.setattr(first_order, "ExactRetriever", EvenOnly)
    even = [(row["tail"], row["score"]) for row in every if int(row["tail"]) % 2 == 0]
    assert [(row["tail"], row["score"]) for row in model.predict(head="3", relation="likes")] == even[:10]
    with model.catalogue() as catalogue:
        write_lists(catalogue, tmp_path, depth=4, skip=0)
        assert not (np.load(tmp_path / "0-tail.npy") % 2).any()
        for fit in (fit_calibration, fit_score_weights):
            searches.clear()
            fit(catalogue)
            assert searches


def test_evidence_finds_grandparents_and_each_relation_gets_the_weights_that_suit_it(model, tmp_path):
    plain = trained(tmp_path, "train.mix.paths=0")
    with_paths, without = (m.evaluate()["by_relation"]["grandparent"]["mrr"] for m in (model, plain))
    assert with_paths > 0.85 and without < 0.5
    assert plain.evaluate("valid")["mrr"] == plain.records["metrics"]["valid"]["mrr"]
    relations = model.schema.pairs["kin"].relations
    of_text = {name: weights_of(model)[relations.index(name), 1] for name in relations}
    assert of_text["likes"] > of_text["grandparent"]


def test_a_given_weight_stays_and_by_relation_can_be_switched_off(tmp_path):
    weights = weights_of(trained(tmp_path, "pairs.kin.scorers.1.weight=0.3", "train.mix.by_relation=false"))
    assert (weights == weights[0]).all() and weights[0, 1] == 0.3 and weights[0, 0] != 1


def test_paths_can_go_without_the_link_counts(model, tmp_path):
    weights = weights_of(trained(tmp_path, "train.mix.link_counts=false"))
    assert not weights[:, -2:].any() and weights[:, 2:5].all()
    assert weights_of(model)[:, -2:].all()


def test_a_finished_run_fits_a_changed_mix_without_training_again(model, run, tmp_path):
    trained(tmp_path, "train.mix.paths=0")
    before = json.loads((tmp_path / "run" / "metrics.json").read_text())
    trained(tmp_path)
    after, direct = (json.loads((folder / "metrics.json").read_text()) for folder in (tmp_path / "run", run))
    assert after["train"]["resumed_from"] == after["train"]["steps"] == before["train"]["steps"]
    assert after["test"] == direct["test"] != before["test"]
    assert kglink.LinkPredictor.from_pretrained(tmp_path / "run").records["mix"] == model.records["mix"]


@pytest.mark.parametrize("in_doubt", [0.02, -1], ids=["screened", "exact"])
def test_evaluation_prediction_and_scores_agree(model, run, monkeypatch, in_doubt):
    monkeypatch.setitem(exact_scores.BLOCK_SCORES, "cpu", 1000)
    monkeypatch.setattr(filtered_ranks, "MOST_IN_DOUBT", in_doubt)
    known = {
        tuple(row)
        for s in ("train", "valid", "test")
        for row in pd.read_csv(run.parent / f"{s}.csv", dtype=str).values
    }
    ranks = []
    for head, relation, tail in pd.read_csv(run.parent / "test.csv", dtype=str).values:
        listed = model.predict(head=head, relation=relation, top_k=PEOPLE, include_known=True)
        scores = {row["tail"]: row["score"] for row in listed}
        assert model.score([(head, relation, tail)])[0]["score"] == scores[tail]
        assert model.predict(head=head, relation=relation, top_k=3, include_known=True) == listed[:3]
        rivals = [score for id, score in scores.items() if (head, relation, id) not in known]
        ranks.append(1 + sum(s > scores[tail] for s in rivals) + rivals.count(scores[tail]) / 2)
    reported = json.loads((run / "metrics.json").read_text())["test"]
    assert model.evaluate()["by_side"] == reported["by_side"]
    assert reported["by_side"]["tail"]["mrr"] == pytest.approx(np.mean(1 / np.array(ranks)))


def test_candidates_and_new_entities_go_with_evidence(model, run):
    every = model.predict(head="3", relation="grandparent", top_k=PEOPLE, include_known=True)
    some = model.predict(
        head="3", relation="grandparent", candidates=[r["tail"] for r in every[::20]], include_known=True
    )
    assert [row["score"] for row in some] == [row["score"] for row in every[::20]]
    assert len(json_lines("predict", run, "--text", WORDS[0], "--relation", "likes")) == 10


def test_vectors_hold_fitted_weights_but_no_evidence(model, tmp_path):
    with pytest.raises(kglink.InputError, match=r"train\.mix\.paths"):
        model.embed_search("likes")
    plain = trained(tmp_path, "train.mix.paths=0")
    queries, candidates, _ = plain.embed_search("likes", side="head")
    listed = plain.predict(tail=queries.ids[5], relation="likes", include_known=True)
    products = dict(zip(candidates.ids, candidates.vectors @ queries.vectors[5], strict=True))
    assert [products[row["head"]] for row in listed] == pytest.approx(
        [row["score"] for row in listed], abs=1e-4
    )


def test_other_test_triples_change_no_weight(tmp_path_factory, transformer_folder):
    settings = [
        f"entities.e.encoders.1={{kind: transformer, model: {transformer_folder}, name: ngrams}}",
        "pairs.kin.scorers.1.query={encoder: ngrams, neighbours: 2}",
        "train.negatives={uniform: 8, hard: 1, own: true}",
        "train.epochs=2",
    ]
    first, second = (trained(tmp_path_factory.mktemp("leak"), *settings, test_seed=seed) for seed in (0, 1))
    assert first.records["metrics"]["test"]["queries"] != second.records["metrics"]["test"]["queries"]
    torch.testing.assert_close(all_weights(first), all_weights(second), atol=0, rtol=0)
    assert first.records["mix"] == second.records["mix"]


def test_validation_does_not_reach_training_through_mining(tmp_path_factory):
    settings = ["train.negatives={uniform: 0, in_batch: false, hard: 2}", "train.eval_epochs=1"]
    weights = []

    class Last(kglink.Callback):
        def on_step(self, trainer):
            weights[-1] = all_weights(trainer.model)

    for valid in ("valid", "test"):
        trainer = toy_trainer(
            write_family(tmp_path_factory.mktemp(valid)), *settings, f"pairs.kin.valid={valid}.csv"
        )
        weights.append(None)
        trainer.callbacks = [Last()]
        trainer.train()
    torch.testing.assert_close(*weights, atol=0, rtol=0)
