"""What the tables say before anything is trained. Of the held-out triples it reads only `valid`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kglink.config import Config
from kglink.data.graph import Graph
from kglink.data.importing.sources import PairSource
from kglink.model.encoders.contents import Contents, contents_of
from kglink.schema import Pair
from kglink.support.console import note
from kglink.training.preflight.obstacles import unseen_shares
from kglink.tuning.auto.choices import Choice

VALID_SHARE, MOST_VALID = 0.1, 10_000
FEWEST_TO_SPLIT = 100  # With fewer triples, those that are held out would be missed and would measure little.
NAMES = ("name", "title", "label")
FEWEST_MATCHES = 50  # Fewer links may have no entity in common by chance.


@dataclass(frozen=True)
class Survey:
    """The pairs that are `sought` are those with validation triples or `one_to_one`, or else all.

    `contents` and `unseen` are for their types. The latter has the share of a type's validation triples in
    which its entity has no training link. Without any, it has the share that held-out triples would have.
    """

    sought: list[Pair]
    contents: dict[str, Contents]
    unseen: dict[str, float]

    @property
    def is_matching(self) -> bool:
        return all(pair.one_to_one for pair in self.sought)

    def in_words(self) -> list[str]:
        lines = []
        for type, (texts, features, _) in self.contents.items():
            columns = [f"{name} (text)" for name in texts] + [f"{n} ({kind})" for n, kind in features.items()]
            line = f"{type}: {', '.join(columns) or 'no columns to read'}"
            unseen = self.unseen[type]
            lines.append(line + (f"; unseen in {unseen:.0%} of its held-out triples" if unseen else ""))
        return lines


def survey_of(graph: Graph) -> Survey:
    pairs = list(graph.schema.pairs.values())
    counts = {pair.name: len(graph.triples(pair.name, "valid")) for pair in pairs}
    sought, unseen = [pair for pair in pairs if counts[pair.name] or pair.one_to_one] or pairs, {}
    for type in dict.fromkeys(type for pair in sought for type in (pair.head, pair.tail)):
        own = [pair for pair in sought if type in (pair.head, pair.tail)]
        shares = [_unseen(graph, pair, type) for pair in own]
        unseen[type] = float(np.average(shares, weights=[counts[pair.name] or 1 for pair in own]))
    return Survey(sought, {type: contents_of(graph.entities[type]) for type in unseen}, unseen)


def _unseen(graph: Graph, pair: Pair, type: str) -> float:
    triples = graph.triples(pair.name, "train")
    if len(graph.triples(pair.name, "valid")) or not len(triples):
        return unseen_shares(graph, pair, "valid")[type]
    ends = [column for column, own in ((0, pair.head), (2, pair.tail)) if own == type]
    return float((graph.entities[type].degree[triples[:, ends]] == 1).any(1).mean())


def choices_of_data(config: Config, graph: Graph) -> list[Choice]:
    """Those that change how the tables are imported."""
    choices = choices_of_pairs(config.pairs, graph)
    for type, source in config.entities.items():
        if (
            source.file is not None
            and source.name is None
            and (texts := contents_of(graph.entities[type]).texts)
        ):
            name = next((column for word in NAMES for column in texts if column.casefold() == word), texts[0])
            choices.append(
                Choice(("entities", type, "name"), name, "Results and the page show it beside the id.")
            )
    return choices


def choices_of_pairs(sources: Mapping[str, PairSource], graph: Graph) -> list[Choice]:
    choices, pairs = [], graph.schema.pairs
    lacks_validation = not any(len(graph.triples(name, "valid")) for name in pairs)
    tested = [name for name, source in sources.items() if source.test is not None]
    for name, source in sources.items():
        triples = graph.triples(name, "train") if name in pairs else np.empty((0, 3))
        if lacks_validation and len(triples) >= FEWEST_TO_SPLIT and (name in tested or not tested):
            share = min(VALID_SHARE, round(MOST_VALID / len(triples), 6))
            reason = "No validation triples were given, and trials, trees and probabilities all need some."
            if source.valid is None and source.file is None and source.join is None:
                choices.append(Choice(("pairs", name, "split"), {"valid": share, "test": 0}, reason))
        if name in pairs and "one_to_one" not in source.model_fields_set and _is_matching(graph, pairs[name]):
            reason = "No entity has two partners in training or validation, so candidates compete."
            choices.append(Choice(("pairs", name, "one_to_one"), True, reason))
    return choices


def _is_matching(graph: Graph, pair: Pair) -> bool:
    if pair.head == pair.tail or len(pair.relations) > 1 or pair.time or graph.stream(pair.name):
        return False
    triples = np.concatenate([graph.triples(pair.name, "train"), graph.triples(pair.name, "valid")])
    if not all(len(np.unique(triples[:, end])) == len(triples) for end in (0, 2)):
        return False
    # Among many tails, a few links differ by chance. About this many would have met in one.
    collisions = len(triples) ** 2 / (2 * max(graph.schema.entities[t] for t in (pair.head, pair.tail)))
    if is_unsure := len(triples) < FEWEST_MATCHES or collisions < 5:
        note(
            f"no entity has two links in {pair.name!r}, which may be chance. If none may have two, "
            f"add pairs.{pair.name}.one_to_one=true, which matches far better."
        )
    return not is_unsure
