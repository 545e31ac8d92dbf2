"""Models that cannot learn what they will be asked, each with the line of the config that mends it."""

from typing import Any

import numpy as np
import yaml

from kglink.data.graph import Graph
from kglink.model.encoders.base import Encoder
from kglink.model.encoders.contents import contents_of
from kglink.model.link_model import LinkModel
from kglink.schema import Pair, Split
from kglink.training.arguments import TrainSettings

MANY = 0.2  # A share of the held-out triples.


def obstacles(model: LinkModel, args: TrainSettings) -> list[str]:
    """Warnings, for a model whose encoders are fitted."""
    graph, found = model.graph, []
    for pair in graph.schema.pairs.values():
        if pair.one_to_one and args.rerank:  # Its second stage compares the columns itself.
            continue
        split: Split = "valid" if len(graph.triples(pair.name, "valid")) else "test"
        for type, share in unseen_shares(graph, pair, split).items():
            if share >= MANY and all(map(_reads_no_column, model.encoders[type].values())):
                found.append(
                    f"{share:.0%} of the {split} triples of {pair.name!r} have an entity of {type!r} with no "
                    f"training link, and its id vector learns nothing. {_columns_to_read(graph, pair, type)}"
                )
        if apart := unshared(model, pair):
            first, second = (model.key_of(type, encoder) for type, encoder in apart)
            found.append(
                f"{first} and {second} do not share their weights, so the same word is unrelated in the two "
                f"tables of {pair.name!r}, and training must pair up each word by itself. Unless the tables "
                "have few words in common, add `share: text` to both."
            )
    return list(dict.fromkeys(found))


def unseen_shares(graph: Graph, pair: Pair, split: Split) -> dict[str, float]:
    """For each of the pair's types, the share of the split's triples with an entity that training lacks."""
    triples, marks = graph.triples(pair.name, split), dict[str, np.ndarray]()
    streams = [own for name, own in graph.schema.pairs.items() if graph.stream(name)]
    for type, ids in ((pair.head, triples[:, 0]), (pair.tail, triples[:, 2])):
        is_counted = not any(type in (own.head, own.tail) for own in streams)
        marks[type] = marks.get(type, False) | ((graph.entities[type].degree[ids] == 0) & is_counted)
    return {type: float(own.mean()) if len(own) else 0.0 for type, own in marks.items()}


def unshared(model: LinkModel, pair: Pair) -> list[tuple[str, Encoder]]:
    """An encoder of each type that learns words from nothing, if a scorer has only such to compare.

    Two different labels under `share` say that the user wants them apart.
    """
    for scorer in model.scorers[pair.name] if pair.head != pair.tail else ():
        views = [[(t, model.encoders[t][name]) for name in names] for t, names in scorer.views.values()]
        heads, tails = ([own for own in view if _learns_words(own[1])] for view in views)
        is_open = not all(encoder.share for _, encoder in heads + tails)
        is_shared = any(one.share and one.share == other.share for _, one in heads for _, other in tails)
        if heads and tails and is_open and not (is_shared or scorer.has_ids(model.encoders)):
            return [heads[0], tails[0]]
    return []


def _learns_words(encoder: Encoder) -> bool:
    return bool(encoder.abilities.max_tokens) and encoder.abilities.backbone is None


def _reads_no_column(encoder: Encoder) -> bool:
    return encoder.abilities.by_id or encoder.abilities.reads_links


def _columns_to_read(graph: Graph, pair: Pair, type: str) -> str:
    contents, encoders = contents_of(graph.entities[type]), list[Any]()
    if not contents:
        return f"Give entities.{type} a `file` with columns that describe them, and use `kglink auto`."
    if contents.texts:
        shared = {"share": "text"} if pair.head != pair.tail else {}
        encoders.append({"kind": "ngrams", "columns": contents.texts, **shared})
    else:
        encoders.append({"kind": "features", "columns": contents.features})
    line = yaml.safe_dump(encoders, default_flow_style=True, sort_keys=False, allow_unicode=True, width=1e9)
    return f"Use `kglink auto`, or add this line under entities.{type}:\n    encoders: {line.strip()}"
