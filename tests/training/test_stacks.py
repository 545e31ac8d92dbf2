"""Pairs that are scored together, against a loss that takes one query at a time."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest
import torch

import kglink
from kglink.model.calls import Call
from kglink.training.objective import Objective
from kglink.training.stacks import stacks_of

N3 = 0.05
TYPES = {"a": 9, "b": 14, "c": 5}


class Doubled(kglink.DistMult):
    def queries(self, given, relations):
        return 2 * super().queries(given, relations)


@pytest.fixture(scope="module")
def graph():
    """A pair for any two types. `aa` has a symmetric relation, `bc` weights, and `cb` asks only for tails."""
    random, pairs = np.random.default_rng(0), {}
    for number, (head, tail) in enumerate(product(TYPES, TYPES)):
        heads, relations, tails = random.integers(0, [TYPES[head], 1 + number % 3, TYPES[tail]], (12, 3)).T
        columns = {"head": heads, "relation": [f"r{r}" for r in relations], "tail": tails}
        table = pa.table(columns | {"weight": 1 + (heads + tails) % 2})
        pairs[head + tail] = {"head": head, "tail": tail, "train": table, "split": "none"}
    pairs["aa"]["symmetric"], pairs["bc"]["extras"], pairs["cb"]["predict"] = ["r0"], ["weight"], "tail"
    pairs["cc"]["weight"] = 3
    return kglink.Graph.from_tables(dict.fromkeys(TYPES), pairs)


def model_and_batch(graph, make):
    encoders = {type: kglink.Embedding(scale=0.5) for type in TYPES}
    model = kglink.LinkPredictor(
        graph.schema, encoders, {name: make(name) for name in graph.schema.pairs}, dim=8
    )
    model.fit(graph)
    model.build()
    model.place(kglink.World())
    for weight in model.parameters():
        torch.nn.init.normal_(weight)
    sampler = kglink.Sampler(graph, 40, negatives=kglink.Negatives(uniform=3, in_batch=4, weighted=True))
    return model, model.collate()(next(iter(sampler)))


def plain_loss(model, batch, vectors):
    total, queries = 0, 0
    for name, pair in model.schema.pairs.items():
        for (row, (head, relation, tail)), side in product(enumerate(batch.pairs[name]), pair.trained_sides):
            ends = vectors[pair.head][head][None], vectors[pair.tail][tail][None]
            given, answer = ends if side == "tail" else ends[::-1]
            pool, known = batch.pools[pair.answer_type(side)], batch.known[name, side]
            is_negative = ~torch.isin(torch.arange(len(pool.ids)), known[1, known[0] == row])
            weight = pair.weight * (batch.extras[name]["weight"][row] if batch.extras[name] else 1)
            for scorer in model.scorers[name]:
                query, decoder = scorer.queries(given, relation[None], side), scorer.decoder
                scores = scorer.score(query, vectors[pair.answer_type(side)][pool.provided])[0]
                scores = torch.cat(
                    [scorer.score_each(query, answer), (scores + pool.log_weights)[is_negative]]
                )
                factors = [decoder.factors(end) for end in ends]
                if decoder.relation_factors() is not None:
                    factors.append(decoder.relation_factors()[scorer.directed(relation[None], side)])
                penalty = N3 * sum((each.norm(dim=1) ** 3).sum() for each in factors)
                total += weight * (penalty - scores.log_softmax(0)[0])
            queries += 1
    return total / queries


@pytest.mark.parametrize(
    ("make", "stacks"),
    [
        (lambda _: kglink.ComplEx(), 4),  # `bc`, `cb` and `cc` each stand apart.
        (lambda _: kglink.RotatE(), 4),
        (lambda name: kglink.TransE(norm=1 if name[0] == "a" else 2), 5),
        (lambda name: kglink.Scorer(kglink.Dot(), temperature=2 if name[0] == "a" else None), 5),
        (lambda _: [kglink.DistMult(), kglink.DistMult()], 4),
        (lambda _: kglink.Scorer(kglink.Dot(), learn_temperature=True), 9),
        (lambda _: kglink.MLP(), 9),
        (lambda _: kglink.Rescal(), 9),
        (lambda _: Doubled(), 9),
    ],
)
def test_stacks_give_each_pairs_own_loss_and_gradients(graph, make, stacks):
    torch.manual_seed(0)
    model, batch = model_and_batch(graph, make)
    objective, encoded = Objective(model, N3), model(batch)
    vectors = {type: encoded[Call(type, "embedding")].vectors for type in TYPES}
    assert len(stacks_of(model, batch)) == stacks
    found, wanted = (
        objective.loss(batch, *objective.exchange(batch, encoded))[0],
        plain_loss(model, batch, vectors),
    )
    leaves = [*vectors.values(), *model.parameters()]
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss, leaves) for loss in (found, wanted)), rtol=1e-4, atol=1e-5
    )
