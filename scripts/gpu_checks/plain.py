"""The same work in plain PyTorch, with all data on the device. Each function returns a step to repeat."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gpu_checks.made_up import DIM, IN_BATCH, RELATIONS, UNIFORM
from kglink.model.decoders.complex import multiply
from kglink.model.precision import Precision, autocast

Step = Callable[[], None]


def ids(triples: Tensor, entities: int, batch_size: int, precision: Precision) -> Step:
    """ComplEx under a softmax, for both sides of each triple, with sparse Adagrad. It has no penalty."""
    device = triples.device
    vectors = nn.Embedding(entities, DIM, sparse=True, device=device)
    relations = nn.Embedding(2 * RELATIONS, DIM, device=device)
    nn.init.normal_(vectors.weight, std=1e-3)
    optimizer = torch.optim.Adagrad([vectors.weight, relations.weight], lr=0.1)

    def loss() -> Tensor:
        heads, kinds, tails = triples[torch.randint(len(triples), (batch_size,), device=device)].T
        pool = torch.cat([tails[:IN_BATCH], torch.randint(entities, (UNIFORM,), device=device)])
        given, candidates = vectors(torch.cat([heads, tails])), vectors(pool)
        queries = multiply(given, relations(torch.cat([kinds, kinds + RELATIONS])))
        positives = (queries * given.roll(batch_size, 0)).sum(1)
        return (torch.logaddexp((queries @ candidates.T).logsumexp(1), positives) - positives).mean()

    return _training(loss, optimizer, device, precision)


def text(model: Any, inputs: dict[str, Tensor], batch_size: int, precision: Precision) -> Step:
    """A bi-encoder with mean pooling and in-batch negatives, on texts that are padded to one length."""
    device = inputs["input_ids"].device
    optimizer = torch.optim.AdamW(model.to(device).train().parameters(), lr=5e-5, fused=True)

    def loss() -> Tensor:
        rows = torch.randint(len(inputs["input_ids"]), (2 * batch_size,), device=device)
        tokens, mask = inputs["input_ids"][rows], inputs["attention_mask"][rows]
        states = model(input_ids=tokens, attention_mask=mask).last_hidden_state
        heads, tails = F.normalize((states * mask[..., None]).sum(1)).chunk(2)
        scores, answers = heads @ tails.T / 0.05, torch.arange(batch_size, device=device)
        return F.cross_entropy(scores, answers) + F.cross_entropy(scores.T, answers)

    return _training(loss, optimizer, device, precision)


def ranking(vectors: Tensor, decoder: Any, triples: Tensor) -> Step:
    """The ranks of the tails in fp32. It filters no known answers, and settles no near-ties."""

    @torch.no_grad()
    def step() -> None:
        for chunk in triples.split(512):
            scores = decoder.queries(vectors[chunk[:, 0]], chunk[:, 1]) @ vectors.T
            (scores > scores.gather(1, chunk[:, 2:])).sum(1)

    return step


def _training(loss: Callable[[], Tensor], optimizer: Any, device: torch.device, precision: Precision) -> Step:
    scaler = torch.amp.GradScaler(device.type, enabled=precision == "fp16")

    def step() -> None:
        optimizer.zero_grad()
        with autocast(device, precision):
            value = loss()
        scaler.scale(value).backward()
        scaler.step(optimizer)
        scaler.update()

    return step
