"""PyKEEN: ComplEx with 256 reals and inverse relations, softmax and Adagrad, in fp32 on all cores."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pykeen.models import ComplEx
from pykeen.training import LCWATrainingLoop, SLCWATrainingLoop
from pykeen.training.callbacks import TrainingCallback
from pykeen.triples import TriplesFactory

from benchmarks.running import CORES, serve

WARM_UP = 2


class TimeIsUp(Exception):
    pass


class Clock(TrainingCallback):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self.seconds, self.times = seconds, []

    def post_batch(self, *arguments: Any, **keywords: Any) -> None:
        self.times.append(time.perf_counter())
        if len(self.times) > WARM_UP and self.times[-1] - self.times[WARM_UP - 1] > self.seconds:
            raise TimeIsUp


def speed(
    folder: str,
    data: str,
    seconds: float = 10,
    negatives: int | str = 64,
    batch_size: int = 1024,
    lr: float = 0.3,
) -> dict[str, Any]:
    """Triples a second, each with both of its sides, and the valid MRR after `seconds`."""
    torch.set_num_threads(CORES)
    splits = {name: np.loadtxt(Path(data) / f"{name}.tsv", str) for name in ("train", "valid", "test")}
    whole = TriplesFactory.from_labeled_triples(np.concatenate([*splits.values()]))
    numbers = {"entity_to_id": whole.entity_to_id, "relation_to_id": whole.relation_to_id}
    triples = TriplesFactory.from_labeled_triples(splits["train"], create_inverse_triples=True, **numbers)
    model = ComplEx(
        triples_factory=triples,
        embedding_dim=128,
        loss="crossentropy",
        regularizer=None,
        entity_initializer=lambda weights: torch.nn.init.normal_(weights, std=1e-3),
        random_seed=0,
    )
    shared = {"model": model, "triples_factory": triples, "automatic_memory_optimization": False}
    shared["optimizer"] = torch.optim.Adagrad(model.parameters(), lr, fused=True)
    if negatives == "all":
        loop = LCWATrainingLoop(**shared)
    else:
        sampling = {"num_negs_per_pos": negatives, "corruption_scheme": ["tail"]}
        loop = SLCWATrainingLoop(**shared, negative_sampler_kwargs=sampling)
    clock = Clock(seconds)
    with suppress(TimeIsUp):
        loop.train(triples, num_epochs=1000, batch_size=batch_size, callbacks=[clock], use_tqdm=False)

    # A row of its batches is one side of a triple or, against all entities, a query with all of its answers.
    ends = triples.mapped_triples
    queries = len(ends[:, :2].unique(dim=0)) + len(ends[:, 1:].unique(dim=0))
    per_row = len(ends) / queries if negatives == "all" else 0.5
    rate = per_row * batch_size * (len(clock.times) - WARM_UP) / (clock.times[-1] - clock.times[WARM_UP - 1])
    return {
        "rate": rate,
        "valid_mrr": _valid_mrr(model, whole.map_triples(splits["valid"]), whole.mapped_triples),
    }


@torch.no_grad()
def _valid_mrr(model: ComplEx, valid: torch.Tensor, known: torch.Tensor) -> float:
    """By a matrix product, as its own evaluator would take minutes."""
    entities, relations = model.entity_representations[0](), model.relation_representations[0]()

    def directed(triples: torch.Tensor) -> torch.Tensor:
        heads, numbers, tails = triples.T
        return torch.cat(
            [torch.stack([heads, 2 * numbers, tails], 1), torch.stack([tails, 2 * numbers + 1, heads], 1)]
        )

    answers: dict[tuple[int, int], list[int]] = {}
    for given, relation, answer in directed(known).tolist():
        answers.setdefault((given, relation), []).append(answer)
    candidates, ranks = torch.view_as_real(entities).flatten(1), []
    for chunk in directed(valid).split(256):
        scores = torch.view_as_real(entities[chunk[:, 0]] * relations[chunk[:, 1]]).flatten(1) @ candidates.T
        own = scores.gather(1, chunk[:, 2:])
        for row, (given, relation, _) in zip(scores, chunk.tolist(), strict=True):
            row[answers[given, relation]] = -torch.inf
        ranks.append(1 + (scores > own).sum(1) + (scores == own).sum(1) / 2)
    return float(torch.cat(ranks).reciprocal().mean())


if __name__ == "__main__":
    serve(speed)
