"""Giving a model its indexes, and saying what they are worth."""

from typing import Any

from kglink.errors import InputError
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.index.building import K, build_indexes, check_recall, index_metric
from kglink.support.console import warn


def add_indexes(catalogue: Catalogue, pair: str | None, recall: float) -> list[dict[str, Any]]:
    """Returns what was measured for each pair and side. Collective."""
    check_recall(recall)
    pairs = catalogue.graph.schema.pairs_with(pair, None)
    if unfit := [own.name for own in pairs if index_metric(catalogue, own) is None]:
        reason = f"the score of {', '.join(map(repr, unfit))} is no inner product and no single L2 distance"
        if len(unfit) == len(pairs):
            raise InputError(f"no index can search this model, as {reason}")
        warn(f"{reason}, so it is always searched exactly")
    indexes = build_indexes(catalogue, pairs, recall, "valid")
    catalogue.built_indexes.update(indexes)
    rows = [row for index in indexes.values() for row in index.measured]
    for row in rows:
        which = f"the index of the {row['side']}s of {row['pair']!r}"
        if row[f"recall@{K}"] < recall:
            warn(f"{which} finds {row[f'recall@{K}']:.3f} of the best answers, and not {recall}")
        if row["times_as_fast"] < 1:
            warn(f"{which} is slower than exact search, which suits its {row['candidates']:,} candidates")
    return rows
