"""Fitted weights and evidence from the graph, against plain versions written here."""

import json
from collections import Counter, defaultdict

import numpy as np
import pandas as pd
import pytest
import torch

import kglink
from kglink.ranking import exact_scores as sweep
from kglink.ranking import filtered_ranks as ranking
from kglink.ranking.evidence import paths as evidence
from kglink.ranking.evidence import walks
from kglink.ranking.evidence.rules import count_rules
from tests.answering import json_lines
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
        for label, target in links[nodes[-1]] if len(labels) < longest and mass >= walks.LEAST_MASS else ():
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


@pytest.mark.parametrize("name", ["wrote", "related"])
def test_the_terms_of_evidence_equal_those_of_plain_walks_over_all_pairs(toy_graph, name, monkeypatch):
    monkeypatch.setattr(walks, "LEAST_MASS", 1 / 300)  # Some walks then stop early.
    pair = toy_graph.schema.pairs[name]
    rules, expected = count_rules(toy_graph, kglink.World(), pair, 3), plain_rules(toy_graph, pair, 3)
    assert len(expected) > 2 and sorted(rules.confidences) == pytest.approx(
        sorted(expected.values()), abs=1e-6
    )
    for side in pair.trained_sides:
        given, relations = np.divmod(np.arange(2 * toy_graph.schema.entities[pair.given_type(side)]), 2)
        found = evidence.Evidence(toy_graph, pair, side, rules)
        for entity, relation, ids, terms in zip(
            given, relations, *found.of_walks(given, relations), strict=True
        ):
            by_end = defaultdict(list)
            for labels, (type, end), mass in plain_walks(toy_graph, (pair.given_type(side), entity), 3):
                if type == pair.answer_type(side):
                    by_end[end].append((labels, mass))
            assert sorted(ids[ids >= 0]) == sorted(by_end) and not terms[ids < 0].any()
            for end, row in zip(ids[ids >= 0], terms, strict=False):
                paths = {labels for labels, _ in by_end[end]}
                shares = [expected.get((label_of(pair, relation, side), labels), 0) for labels in paths]
                plain = [np.log1p(1000 * max(shares)), np.log1p(1000 * sum(shares)), -np.log1p(-max(shares))]
                plain.append(np.log1p(2048 * sum(mass for _, mass in by_end[end])))
                plain += [1 in map(len, paths), () in paths]
                assert row == pytest.approx(np.array(plain, float), abs=1e-4)
        answers = pair.both_ways(toy_graph.triples(name, "train"))[
            :, [1, 2 if side == "tail" else 0]
        ].tolist()
        links = np.array([[answers.count([r, n]) for n in range(13)] for r in range(2)])
        priors = found.of_candidates(np.arange(2)[:, None], np.arange(13))
        assert priors == pytest.approx(np.stack([links == 0, np.log1p(links)], -1))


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
    monkeypatch.setitem(sweep.BLOCK_SCORES, "cpu", 1000)
    monkeypatch.setattr(ranking, "MOST_IN_DOUBT", in_doubt)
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
