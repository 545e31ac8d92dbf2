"""The toy model again, written plainly: one entity and one query at a time, on one process."""

import numpy as np
import torch
import torch.nn.functional as F

import kglink
from kglink.support.hashing import seed_of, uniform


class Reference:
    """`weights` are the dense weights and whole tables of a model like `model`, by name."""

    def __init__(self, model, weights):
        self.model, self.graph = model.eval(), model.graph
        with torch.no_grad():
            for name, weight in model.weights().items():
                weight.copy_(weights[name])
                weight.grad = None
        self.tables = {key: weights[key].clone().requires_grad_() for key in model.tables()}
        self.cache = {}

    def vector(self, type, id, step=None):
        """With a `step`, as training makes it; without, as inference does."""
        if (type, id, step) not in self.cache:
            parts = [self._encode(type, encoder, id, step) for encoder in self.model.encoders[type].values()]
            self.cache[type, id, step] = sum(parts)
        return self.cache[type, id, step]

    def _encode(self, type, encoder, id, step):
        entity = encoder.aliased(self.graph.entities[type].slice(id, 1))
        if isinstance(encoder, kglink.Embedding):
            row = self.tables[self.model.key_of(type, encoder)][id]
            if len(self.model.encoders[type]) == 1:
                return row
            if step is None:
                return row * bool(entity.degree[0])
            return row * bool(uniform(np.array([id]), seed_of(0, "drop", step, type))[0] >= encoder.dropout)
        if isinstance(encoder, kglink.Transformer):
            tokens = encoder.tokenizer(entity.texts(encoder.columns), return_tensors="pt")
            return encoder.projection(encoder.backbone(**tokens).last_hidden_state[0].mean(0))
        inputs = encoder.prepare(entity)
        if isinstance(encoder, kglink.Ngrams):
            rows = self.tables[self.model.key_of(type, encoder)][inputs["ngrams"].values.tolist()]
            return rows.sum(0) / len(rows) ** 0.5
        return encoder({name: torch.tensor(rows.values)[None] for name, rows in inputs.items()})[0]

    def score(self, pair, side, given, relation, answer, step=None):
        pair, (scorer,) = self.graph.schema.pairs[pair], self.model.scorers[pair]
        directed = torch.tensor([self._directed(pair, side, relation)])
        query = scorer.decoder.queries(self.vector(pair.given_type(side), given, step)[None], directed)[0]
        candidate = self.vector(pair.answer_type(side), answer, step)
        return F.cosine_similarity(query, candidate, 0) / 0.05 if scorer.normalize else query @ candidate

    def _directed(self, pair, side, relation):
        is_inverse = side == "head" and pair.relations[relation] not in pair.symmetric
        return relation + len(pair.relations) * is_inverse

    def answers(self, pair, side, given, relation, splits):
        rows = [tuple(row) for split in splits for row in self.graph.triples(pair, split).tolist()]
        schema = self.graph.schema.pairs[pair]
        rows += [(t, r, h) for h, r, t in rows if schema.relations[r] in schema.symmetric]
        if side == "head":
            rows = [row[::-1] for row in rows]
        return {answer for first, r, answer in rows if (first, r) == (given, relation)}

    def loss(self, triples, candidates, step, n3, l2):
        """`triples` are (pair, head, relation, tail, weight); `candidates` has each type's ids."""
        losses = []
        for name, head, relation, tail, weight in triples:
            pair, (scorer,) = self.graph.schema.pairs[name], self.model.scorers[name]
            for side in pair.sides:
                given, answer = (head, tail) if side == "tail" else (tail, head)
                known = self.answers(name, side, given, relation, ["train"])
                rivals = [answer, *(id for id in candidates[pair.answer_type(side)] if id not in known)]
                scores = torch.stack([self.score(name, side, given, relation, id, step) for id in rivals])
                loss = -scores.log_softmax(0)[0]
                factors = [self.vector(pair.head, head, step), self.vector(pair.tail, tail, step)]
                for factor in [*factors, scorer.decoder.relations[self._directed(pair, side, relation)]]:
                    if not scorer.normalize:
                        moduli = torch.complex(*factor.chunk(2)).abs()
                        loss = loss + n3 * (moduli**3).sum() + l2 * (moduli**2).sum()
                losses.append(loss * weight * pair.weight)
        return torch.stack(losses).mean()

    def gradients(self):
        named = {name: w for name, w in self.model.weights().items() if w.requires_grad} | self.tables
        return {name: torch.zeros_like(w) if w.grad is None else w.grad for name, w in named.items()}

    @torch.no_grad()
    def scores(self, pair, side, given, relation):
        count = self.graph.schema.entities[self.graph.schema.pairs[pair].answer_type(side)]
        return [float(self.score(pair, side, given, relation, id)) for id in range(count)]

    def ranks(self, pair, side, split):
        ranks = []
        for row in self.graph.triples(pair, split).tolist():
            given, relation, answer = row if side == "tail" else row[::-1]
            scores = self.scores(pair, side, given, relation)
            known = self.answers(pair, side, given, relation, ["train", "valid", "test"])
            rivals = [score for id, score in enumerate(scores) if id not in known]
            ranks.append(1 + sum(s > scores[answer] for s in rivals) + rivals.count(scores[answer]) / 2)
        return ranks
