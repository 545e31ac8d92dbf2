"""Further links as they would be added, written so that they mean the same when they are read again."""

from typing import Any

import numpy as np

from kglink.data.additions.added_links import time_for_blanks
from kglink.data.additions.placing import Placer
from kglink.data.finding.whole_cells import take_cells
from kglink.data.importing.diagnostics import Diagnostics
from kglink.data.store import Store
from kglink.data.values.times import spell_time
from kglink.support.console import warn


def spelled_links(graph: Store, source: Any, relation: str | None, pair: str | None) -> list[dict[str, str]]:
    """Each link of a plain table with its pair, its relation, the ids of its ends, and any time."""
    placer = Placer(graph.schema, graph.entities, {}, Diagnostics())
    placed = placer.read(source, relation, pair)
    for message in placer.diagnostics.warnings:
        warn(message)

    def ids(type: str, numbers: np.ndarray) -> list[str]:
        count, new = len(graph.entities[type]), list(placer.newcomers[type])
        old = take_cells(graph.entities[type].ids, np.where(numbers < count, numbers, -1)).to_pylist()
        return [
            id if number < count else new[number - count] for id, number in zip(old, numbers, strict=True)
        ]

    rows, latest = [], time_for_blanks(graph, placed)
    for name, (triples, times) in placed.items():
        own = graph.schema.pairs[name]
        ends = zip(
            ids(own.head, triples[:, 0]), triples[:, 1], ids(own.tail, triples[:, 2]), times, strict=True
        )
        for head, number, tail, time in ends:
            rows.append({"pair": name, "head": head, "relation": own.relations[number], "tail": tail})
            if own.time:
                rows[-1]["time"] = spell_time(latest if np.isnan(time) else time, own.time)
    return rows
