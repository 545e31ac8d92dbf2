"""Scoring the triples of many pairs at once.

A graph may have hundreds of pairs, and a step only a few triples of each. Scored pair by pair, such a step
spends its time on starting small operations. But most scorers differ only in their relations' vectors. With
those vectors stacked in one matrix, the pairs are one pair with many relations.
"""

import copy
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kglink.batching.batch import Batch
from kglink.data.ragged import ranges
from kglink.model.component import Component
from kglink.model.encoders.base import Encoded
from kglink.model.link_model import LinkModel
from kglink.model.scorer import Scorer, View
from kglink.schema import Pair


class Member(NamedTuple):
    """The scorer of a pair that has this `number` among the pair's scorers."""

    pair: Pair
    number: int
    scorer: Scorer


class Asked(NamedTuple):
    """The next `size` queries ask for the pool of a `view`. `known [2, k]` is as in a batch."""

    view: View
    size: int
    known: Tensor


class Stack:
    """The batch's m triples of some members, in the members' order. `scorer` scores them all.

    Each triple is a query on each of `sides`. The stack's queries are those of one side, then the other's.
    """

    def __init__(self, members: Sequence[Member], batch: Batch) -> None:
        self.members, self.batch, self.sides = members, batch, members[0].pair.trained_sides
        self.sizes = [len(batch.pairs[member.pair.name]) for member in members]
        self.triples = joined([batch.pairs[member.pair.name] for member in members])
        # A decoder has a row for each relation, and one for its inverse.
        rows = np.array([2 * len(member.pair.relations) for member in members])
        self.first_relations, self.scorer = rows.cumsum() - rows, members[0].scorer
        if len(members) > 1:
            self.scorer = self._stacked_scorer(self._repeated(self.first_relations, rows))

    def ends(self, vectors: Mapping[View, Encoded]) -> tuple[Encoded, Tensor, Encoded]:
        """The heads [m, dim], the relations [m] as `scorer` numbers them, and the tails [m, dim]."""
        if len(self.members) == 1:
            (heads, relations, tails), (pair, _, scorer) = self.triples.T, self.members[0]
            head, tail = vectors[scorer.views[pair.head]], vectors[scorer.views[pair.tail]]
            if not scorer.decoder.has_outputs:
                head, tail = Encoded(head.vectors), Encoded(tail.vectors)
        else:
            entities, (heads, relations, tails) = self.indexed(vectors)
            head = tail = Encoded(entities)
        return head.at(heads), relations, tail.at(tails)

    def indexed(self, vectors: Mapping[View, Encoded]) -> tuple[Tensor, Tensor]:
        """The vectors [n, dim] of all members' entities, and the triples [3, m] by their rows in those."""
        views = [(scorer.views[pair.head], scorer.views[pair.tail]) for pair, _, scorer in self.members]
        used = {view: vectors[view].vectors for both in views for view in both}
        first = dict(zip(used, np.cumsum([0, *map(len, used.values())]), strict=False))
        shifts = [(first[h], r, first[t]) for (h, t), r in zip(views, self.first_relations, strict=True)]
        return joined([*used.values()]), (self.triples + self._repeated(shifts, self.sizes)).T

    def by_pool(self) -> tuple[Tensor | None, list[Asked]]:
        """An order [queries] in which those that ask for one pool stand together; None if they do already."""
        runs: dict[View, list[tuple[int, int, Tensor]]] = defaultdict(list)
        start = 0
        for side in self.sides:
            for (pair, _, scorer), size in zip(self.members, self.sizes, strict=True):
                known = self.batch.known[pair.name, side]
                runs[scorer.views[pair.answer_type(side)]].append((start, size, known))
                start += size

        order, asked = [], []
        for view, own in runs.items():
            starts, sizes, marks = zip(*own, strict=True)
            order.append(ranges(np.array(starts), np.array(sizes)))
            known = torch.cat(marks, 1)
            known[0] += self._repeated(np.cumsum(sizes) - sizes, [mark.shape[1] for mark in marks])
            asked.append(Asked(view, sum(sizes), known))
        rows = np.concatenate(order)
        return None if (rows[:-1] < rows[1:]).all() else self._repeated(rows, 1), asked

    def extra(self, name: str) -> Tensor | None:
        """One of the triples' extra columns [m], if they have it."""
        if name not in self.batch.extras[self.members[0].pair.name]:
            return None
        return joined([self.batch.extras[member.pair.name][name] for member in self.members])

    def _stacked_scorer(self, shifts: Tensor) -> Scorer:
        """A copy of the first scorer with the relations of all. Gradients pass through it to theirs."""
        scorers = [member.scorer for member in self.members]
        stacked, decoder = copy.copy(scorers[0]), copy.copy(scorers[0].decoder)
        vars(decoder)["relations"] = torch.cat([scorer.decoder.relations for scorer in scorers])
        inverses = torch.cat([inverses for scorer in scorers for inverses in 2 * [scorer.inverses]])
        vars(stacked).update(decoder=decoder, inverses=inverses + shifts)
        return stacked

    def _repeated(self, values: Sequence | np.ndarray, counts: Sequence[int] | np.ndarray | int) -> Tensor:
        """Made from sizes that the host knows, so that it never waits for a GPU."""
        return torch.from_numpy(np.repeat(values, counts, axis=0)).to(self.triples.device, non_blocking=True)


def stacks_of(model: LinkModel, batch: Batch) -> list[Stack]:
    """All scorers of the pairs that the batch has triples of, in as few stacks as can be."""
    alike: dict[Hashable, list[Member]] = defaultdict(list)
    for name, pair in model.schema.pairs.items():
        for number, scorer in enumerate(model.scorers[name]) if len(batch.pairs[name]) else ():
            of_pair = pair.trained_sides, pair.weight, "weight" in batch.extras[name]
            alike[_settings(scorer), of_pair].append(Member(pair, number, scorer))
    return [Stack(members, batch) for members in alike.values()]


def joined(tensors: Sequence[Tensor]) -> Tensor:
    """`torch.cat`, which would copy even a single tensor."""
    return tensors[0] if len(tensors) == 1 else torch.cat([*tensors])


def _settings(scorer: Scorer) -> Hashable:
    """All that makes a scorer's losses, but for its relations. A less plain one equals only itself."""
    decoder, loss = scorer.decoder, scorer.loss
    is_built_in = type(scorer) is Scorer and all(part.class_name() == part.kind for part in (decoder, loss))
    has_more_weights = (
        any(decoder.children()) or not hasattr(decoder, "relations") or scorer.learn_temperature
    )
    if has_more_weights or scorer.query or not is_built_in:
        return scorer
    return _numbers(decoder), _numbers(loss), scorer.normalize, scorer.temperature


def _numbers(component: Component) -> tuple[object, ...]:
    return type(component), *(getattr(component, name) for name in component.arguments)
