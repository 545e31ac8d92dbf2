"""The sources of evidence that a config and a saved second stage can name."""

from collections.abc import Sequence
from typing import Any

from kglink.data.graph import Graph
from kglink.errors import InputError, suggest
from kglink.model.specs import import_object
from kglink.ranking.evidence.base import Evidence
from kglink.ranking.evidence.item_to_item import ItemToItem
from kglink.ranking.evidence.link_counts import Degrees
from kglink.ranking.evidence.neighbourhoods import CandidateRules, QueryRules, SharedNeighbours
from kglink.ranking.evidence.path_shares import PathShares
from kglink.ranking.evidence.portable.profiles import Profiles
from kglink.ranking.evidence.portable.walks import Walks
from kglink.ranking.evidence.timed.recency import Activity, Recurrence, Succession, Timed
from kglink.ranking.evidence.words.word_overlap import WordOverlap, links_share_words
from kglink.schema import Pair

BUILT_IN: tuple[type[Evidence], ...] = (
    PathShares,
    QueryRules,
    CandidateRules,
    SharedNeighbours,
    ItemToItem,
    Degrees,
    Recurrence,
    Activity,
    Succession,
    WordOverlap,
)
KINDS = tuple(dict.fromkeys(source.kind for source in BUILT_IN))
SAVED = (*BUILT_IN, Walks, Profiles)  # No config names the last two, which serve other graphs.
KEY = "train.rerank.evidence"
SPARSE = 5  # With fewer links for an entity than this, short paths reach too few candidates.


def chosen_sources(choices: Sequence[Any], graph: Graph) -> list[Evidence]:
    """Unfitted sources. A choice is a built-in kind, `module:Class`, a class or an instance."""
    sources: list[Evidence] = []
    for choice in choices:
        if choice == PathShares.kind:
            sources.append(PathShares(*reach_of_paths(graph)))
        elif choice == Timed.kind and not any(pair.time for pair in graph.schema.pairs.values()):
            continue
        elif choice in KINDS:
            sources += [source() for source in BUILT_IN if source.kind == choice]
        elif isinstance(choice, str) and not {":", "."} & set(choice):
            raise InputError(
                f"{KEY}: unknown kind {choice!r}. {suggest(choice, KINDS)} Or give module:Class."
            )
        else:
            sources.append(_own(import_object(choice, KEY) if isinstance(choice, str) else choice))
    return sources


def sources_for(sources: Sequence[Evidence], graph: Graph, pair: Pair) -> list[Evidence]:
    """Without the words, if they say nothing about this pair."""
    return [own for own in sources if type(own) is not WordOverlap or links_share_words(graph, pair)]


def portable_sources(choices: Sequence[Any], graph: Graph) -> list[Evidence]:
    """The same for other graphs. With no id vectors beside them, paths and link counts must say more."""
    sources: list[Evidence] = []
    for source in chosen_sources(choices, graph):
        if type(source) is PathShares:
            sources.append(Walks(source.longest))
        elif type(source) not in (ItemToItem, WordOverlap):
            # The weights of the first are those of entities, and another graph may lack the second's columns.
            sources += [source, Profiles()] if type(source) is Degrees else [source]
    return sources


def name_of(source: Evidence) -> str:
    """What people know a source by."""
    return source.kind or type(source).__name__


def class_path(chosen: Any) -> str:
    """Of a class or an instance."""
    kind = chosen if isinstance(chosen, type) else type(chosen)
    return kind.__name__ if kind in SAVED else f"{kind.__module__}:{kind.__qualname__}"


def saved_source(path: str, custom: Sequence[Any]) -> type[Evidence]:
    """Nothing is imported: a class that is not built in must be in `custom`, or an instance of it."""
    name = path.rpartition(":")[2].rpartition(".")[2]
    for given in custom if ":" in path else SAVED:
        kind = given if isinstance(given, type) else type(given)
        if issubclass(kind, Evidence) and kind.__name__ == name:
            return kind
    raise InputError(
        f"this model has a source of evidence of the class {name}, and loading runs no code. "
        f"Pass custom=[{name}] in Python, or --custom {path} on the command line."
    )


def _own(chosen: Any) -> Evidence:
    try:
        source = chosen() if isinstance(chosen, type) and issubclass(chosen, Evidence) else chosen
    except TypeError as error:
        raise InputError(f"{KEY}: cannot make a {chosen.__name__}: {error}") from error
    if not (isinstance(source, Evidence) and getattr(source, "names", None)):
        raise InputError(f"{KEY}: {chosen!r} is no kglink.Evidence with the `names` of its features")
    return source


def reach_of_paths(graph: Graph) -> tuple[int, int]:
    """The most links in a path, and the most walks of one length from a query."""
    links = 2 * sum(len(graph.triples(pair, "train")) for pair in graph.schema.pairs)
    degree = links / sum(graph.schema.entities.values())
    return (7, 8192) if degree < SPARSE else (4 if degree < 2 * SPARSE else 3, 2048)
