"""The moment for which a request is answered, and the links that its answers leave out."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np

from kglink.data.graph import Graph
from kglink.data.history.moments import NOW, has_history, start_of
from kglink.data.history.snapshot import Snapshot
from kglink.data.known import KnownAnswers
from kglink.data.values.times import read_time, spell_time
from kglink.errors import InputError, suggest, under
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.changes.viewing import viewing
from kglink.schema import SPLITS, Pair, Side, Split
from kglink.support.console import warn

Splits = tuple[Split, ...]


def read_splits(hide: Any) -> Splits:
    """From a list of names, or from one text such as `train,valid`. `none` names no split."""
    names = [name.strip() for name in hide.split(",")] if isinstance(hide, str) else hide
    if not isinstance(names, Sequence):
        raise InputError(f"hide: must be a list of splits (got {hide!r})")
    for name in names:
        if name not in SPLITS and list(names) != ["none"]:
            raise InputError(f"hide: no split {name!r}. {suggest(str(name), SPLITS)}")
    return tuple(split for split in SPLITS if split in names)


def at_moment(
    catalogue: ModelCatalogue, as_of: Any = None, pair: Pair | None = None, hide: Splits | None = None
) -> ModelCatalogue:
    """The catalogue now, or with only the links before `as_of`. Collective.

    With `hide`, the evidence is that with which evaluation measures the next split of `pair`.
    """
    graph, moment = catalogue.graph, NOW
    if isinstance(graph, Snapshot):
        return catalogue
    if as_of is not None:
        moment = NOW.before(_time(catalogue, as_of))
    elif pair and hide and "test" not in hide:
        moment = start_of(graph, pair, "test" if "valid" in hide else "valid")._replace(added=inf)
    return viewing(catalogue, catalogue.history.at(moment)) if has_history(graph) else catalogue


def hidden_links(graph: Graph, pair: Pair, side: Side, hide: Splits) -> KnownAnswers | None:
    """The answers in these splits, and those that were added."""
    if not hide:
        return None
    whole = graph.whole if isinstance(graph, Snapshot) else graph
    parts = [
        whole.added(pair.name)[0],
        *(whole.triples(pair.name, split) for split in hide if split != "train"),
    ]
    if "valid" in hide and pair.time:
        parts.append(whole.later(pair.name)[0])
    known = KnownAnswers.in_triples(graph.schema, pair, side, np.concatenate(parts))
    return known | whole.known(pair.name, side, "train") if "train" in hide else known


def _time(catalogue: ModelCatalogue, as_of: Any) -> float:
    kind = next((pair.time for pair in catalogue.graph.schema.pairs.values() if pair.time), None)
    if kind is None:
        raise InputError("as_of: no pair of this model has a `time` column")
    with under("as_of"):
        time = read_time(as_of, kind)
    if time <= (last := catalogue.history.last_trained):
        warn(
            f"as_of: the evidence ends before {spell_time(time, kind)}, but the model's weights have learned "
            f"from links up to {spell_time(last, kind)}"
        )
    return time
