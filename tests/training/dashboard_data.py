"""Records and results in the form that the trainer gives them to the dashboards."""

import numpy as np

RANKS = np.array([1, 1, 1.5, 2, 3, 4, 9])


def metrics_of(mrr, relation="/film/genre"):
    plain = {"mrr": mrr, "hits@1": mrr / 2, "hits@10": mrr, "mean_rank": 1 / mrr, "queries": 7}
    return plain | {
        "by_side": {"head": plain, "tail": plain},
        "by_pair": {"about": plain},
        "by_relation": {relation: plain},
        "by_seen": {"seen": plain, "unseen": {"mrr": None, "queries": 0}},
        "popularity": plain | {"mrr": 0.125},
        "custom": 0.75,
    }


def record(step, mrr=None, relation="/film/genre"):
    return {
        "step": step,
        "epoch": 1,
        "loss": 10 / step,
        "loss_by_pair": {"about": 10 / step},
        "loss_by_side": {"head": 12 / step, "tail": 8 / step},
        "loss_by_relation": {relation: 10 / step},
        "learning_rate_factor": 1.0,
        "triples_per_second": 20_000.0,
        "entities_per_triple": 1.5,
        "padding": 0.0,
        "share": [0.75, 0.25],
        "waiting": [0.01, 0.2],
        "memory_mb": [400, 380],
    } | ({"valid": metrics_of(mrr, relation)} if mrr else {})


def results(name="Alien", relation="/film/genre"):
    """The arguments `metrics`, `ranks` and `worst`."""
    metrics = {
        "train": {"processes": 2, "steps": 30, "triples": 900, "seconds": 1.5, "resumed_from": None},
        "valid": metrics_of(0.5, relation),
        "test": metrics_of(0.4, relation),
    }
    query = {"pair": "about", "side": "tail", "head": name, "relation": relation, "tail": "007", "rank": 9.0}
    return metrics, RANKS, [query]
