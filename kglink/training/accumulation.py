"""A step in micro-batches, for when its activations do not fit in memory.

Plain gradient accumulation would score each micro-batch against its own candidates only, and so change the
loss. This is gradient caching (Gao et al., 2021), whose gradient is that of the whole step.
"""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import torch
from accelerate import Accelerator
from torch import Tensor, nn

from kglink.batching.batch import Batch
from kglink.batching.division import fill
from kglink.model.calls import ANCHOR, Call, Messages, MicroBatch
from kglink.model.encoders.base import Encoded
from kglink.model.link_model import LinkModel
from kglink.training.objective import Objective, QueryLosses, Vectors


def accumulate(
    accelerator: Accelerator, model: nn.Module, objective: Objective, batch: Batch, count: int
) -> tuple[Tensor, list[QueryLosses]]:
    """`model` is the prepared one. Returns what `Objective.loss` does, and leaves the same gradients."""
    micro_batches = cut(objective.model, batch, count)

    # 1. Encode everything, without a graph.
    with torch.no_grad(), accelerator.autocast():
        parts = [model(batch, micro_batch) for micro_batch in micro_batches]
    cached = {call: _joined(call, micro_batches, parts) for call in batch.per_step}
    del parts

    # Messages pass between entities of all micro-batches, so only now. These layers keep their results alone.
    unsynced = partial(accelerator.no_sync, model) if objective.model.ddp_weights else nullcontext
    passed: dict[Call, Encoded] = {}
    if batch.neighbourhoods:
        with unsynced(), accelerator.autocast():
            passed = model(batch, Messages(dict(cached), count))
        passed.pop(ANCHOR, None)
        cached |= {call: Encoded(own.vectors.detach().requires_grad_()) for call, own in passed.items()}

    # 2. Score some triples at a time against all candidates. Gradients collect in the cached vectors.
    vectors, candidates = objective.exchange(batch, cached)
    total = torch.zeros((), device=objective.model.world.device)
    details: list[QueryLosses] = []
    for part in range(count):
        loss, found = objective.loss(*_some_triples(batch, vectors, part, count), candidates)
        accelerator.backward(loss * accelerator.num_processes, retain_graph=True)
        total, details = total + loss.detach(), details + found
        del loss  # And with it, this part's scores.

    # 3. Encode each micro-batch again, with the same dropout. Backpropagating the sum of vectors * gradients
    # takes those gradients on to the weights. DDP reduces only once, during the last backward pass.
    scale = accelerator.scaler.get_scale() if accelerator.scaler else 1.0  # The gradients have it already.
    if passed:  # First back through the messages, which adds to the gradients of the vectors that they read.
        with unsynced():
            accelerator.backward(sum(_product(passed.pop(call), cached[call]) for call in [*passed]) / scale)
    for micro_batch in micro_batches:
        with nullcontext() if micro_batch is micro_batches[-1] else unsynced():
            with accelerator.autocast():
                encoded = model(batch, micro_batch)
            terms = [encoded.pop(ANCHOR).vectors.sum()] if ANCHOR in encoded else []
            for call, outputs in encoded.items():
                rows = micro_batch.rows[call]
                for output, leaf in zip(outputs[:2], cached[call][:2], strict=True):
                    if output is not None and leaf is not None and leaf.grad is not None:
                        terms.append((output * (leaf.grad if rows is None else leaf.grad[rows])).sum())
            if terms := [term for term in terms if term.requires_grad]:
                accelerator.backward(torch.stack(terms).sum() / scale)
    return total, details


def _product(output: Encoded, leaf: Encoded) -> Tensor:
    return (output.vectors * cast(Tensor, leaf.vectors.grad)).sum()


def cut(model: LinkModel, batch: Batch, count: int) -> list[MicroBatch]:
    """Cut each call's rows into runs of about equal cost, and of like length so that they pad little."""
    rows: list[dict[Call, np.ndarray | None]] = [{} for _ in range(count)]
    for call in batch.per_step:
        encoder, inputs = model.encoders[call.type][call.encoder], call.inputs(batch)
        costs = np.ones(len(next(iter(inputs.values()))), np.int64)
        if encoder.abilities.table or not (len(costs) or encoder.lockstep):
            rows[0][call] = None
            continue
        costs += sum(mask.sum(1).cpu().numpy() for name, mask in inputs.items() if name.endswith("_mask"))
        order = costs.argsort(kind="stable")
        runs = fill(costs[order], np.zeros(count))
        parts = [order[runs == run] for run in np.unique(runs)]
        if encoder.lockstep:  # Every process makes as many calls, if need be on no rows.
            parts += [order[:0]] * (count - len(parts))
        for own, part in zip(rows, parts, strict=False):
            own[call] = part
    return [MicroBatch(number, own) for number, own in enumerate(rows)]


def _some_triples(batch: Batch, vectors: Vectors, part: int, parts: int) -> tuple[Batch, Vectors]:
    """The batch with one of so many `parts` of each pair's triples, and the vectors of just their queries."""
    rows = {
        name: slice(len(own) * part // parts, len(own) * (part + 1) // parts)
        for name, own in batch.pairs.items()
    }
    known = {}
    for (name, side), marks in batch.known.items():
        marks = marks[:, (marks[0] >= rows[name].start) & (marks[0] < rows[name].stop)]
        known[name, side] = torch.stack([marks[0] - rows[name].start, marks[1]])
    pairs = {name: batch.pairs[name][own] for name, own in rows.items()}
    extras = {
        name: {key: column[own] for key, column in batch.extras[name].items()} for name, own in rows.items()
    }
    queries = [call.query for call in batch.per_step if call.query]
    vectors = vectors | {query: Encoded(vectors[query].vectors[rows[query[0]]]) for query in queries}
    return replace(batch, pairs=pairs, extras=extras, known=known), vectors


def _joined(call: Call, micro_batches: list[MicroBatch], parts: list[dict[Call, Encoded]]) -> Encoded:
    """A call's outputs over all micro-batches, in the batch's order, as leaves in which gradients collect."""
    columns = zip(*(part[call] for part in parts if call in part), strict=True)
    joined = Encoded._make(None if column[0] is None else torch.cat(column) for column in columns)
    if runs := [rows for own in micro_batches if (rows := own.rows.get(call)) is not None]:
        joined = joined.at(torch.from_numpy(np.concatenate(runs).argsort()).to(joined.vectors.device))
    for tensor in joined[:2]:
        if tensor is not None:
            tensor.requires_grad_()
    return joined
