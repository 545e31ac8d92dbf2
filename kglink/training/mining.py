"""Hard negatives: for each training query, the wrong candidates that the current model scores highest."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from kglink.batching.negatives import Mined, query_codes
from kglink.data.graph import Graph
from kglink.ranking.catalogue import Catalogue
from kglink.ranking.changes.viewing import AnyCatalogue
from kglink.ranking.exact_scores import QUERY_CHUNK, chunks
from kglink.ranking.first_order import retriever_for
from kglink.ranking.index.building import RECALL, build_indexes
from kglink.schema import ANSWER, Pair, Side
from kglink.support.extras import import_extra
from kglink.support.files import create_array
from kglink.training.run.state import State

CHUNK = 1 << 18
STREAM_SLACK = 8  # A stream's answers are struck from the lists afterwards, so these are longer.


class Miner:
    """Mines when it is due. The lists are kept beside the checkpoints, so they survive a resume."""

    def __init__(self, state: State) -> None:
        self.state, self.progress = state, state.progress
        self.hard, self.settings = state.args.negatives.hard, state.args.mining
        if self.hard and self.settings.index:
            import_extra("faiss", "index")  # Before the entities are encoded, which may take long.

    @property
    def is_due(self) -> bool:
        progress, every = self.progress, self.settings.every
        if not self.hard or progress.mined_at == progress.step:
            return False
        return progress.mined is None or (progress.step % every == 0 if every else progress.position == 0)

    def mine(self) -> None:
        """Collective."""
        depth, checkpoints = max(self.settings.depth or 0, self.hard), self.state.checkpoints
        self.state.align_buffers()
        with self.state.model.eval().catalogue() as catalogue:
            if self.settings.index:
                catalogue = _indexed(catalogue)
            write = partial(write_lists, catalogue, depth=depth, skip=self.settings.skip)
            name = checkpoints.publish("mined", self.progress.step, write)
        checkpoints.drop(self.progress.mined)
        self.progress.mined, self.progress.mined_at = name, self.progress.step

    def lists(self) -> dict[tuple[str, Side], Mined]:
        return read_lists(self.state.model.graph, self.state.checkpoints.folder, self.progress.mined)


def _indexed(catalogue: AnyCatalogue) -> AnyCatalogue:
    pairs = {pair.name: pair for pair, *_ in _files(catalogue.graph, Path())}
    return catalogue.with_indexes(build_indexes(catalogue, pairs.values(), RECALL, "train"))


def read_lists(graph: Graph, checkpoints: Path, name: str | None) -> dict[tuple[str, Side], Mined]:
    return {
        (pair.name, side): Mined(_codes(graph, pair, side), np.load(path, mmap_mode="r"))
        for pair, side, path in (_files(graph, checkpoints / name) if name else ())
    }


def write_lists(catalogue: Catalogue, folder: Path, depth: int, skip: int) -> None:
    """Write each query's `depth` hardest candidates after the first `skip`, less its training answers."""
    graph, world = catalogue.graph, catalogue.world
    for pair, side, path in _files(graph, folder):
        codes, is_stream = _codes(graph, pair, side), graph.stream(pair.name) is not None
        width = depth + STREAM_SLACK * is_stream
        lists = create_array(path, np.int32, (len(codes), width)) if world.is_main else None
        world.barrier()  # Listing a stream's queries, and striking its answers below, is a pass over it.
        retriever = retriever_for(catalogue, pair, side, "train")
        for rows in chunks(len(codes), QUERY_CHUNK):
            world.check_stop()
            given, relations = np.divmod(codes[rows], len(pair.relations))
            found = retriever.top(given, relations, skip + width)
            if lists is not None:
                lists[rows] = found.ids[:, skip:]
        if lists is not None:
            if is_stream:
                _strike_answers(graph, pair, side, codes, lists, depth)
            lists.flush()


def _files(graph: Graph, folder: Path) -> Iterator[tuple[Pair, Side, Path]]:
    for number, pair in enumerate(graph.schema.pairs.values()):
        if graph.stream(pair.name) or len(graph.triples(pair.name, "train")):
            yield from ((pair, side, folder / f"{number}-{side}.npy") for side in pair.trained_sides)


def _codes(graph: Graph, pair: Pair, side: Side) -> np.ndarray:
    """The distinct training queries, sorted."""
    folder = graph.cached(["queries", pair.name, side], partial(_write_codes, graph, pair, side))
    return np.memmap(folder / "codes", np.int64, "r")


def _write_codes(graph: Graph, pair: Pair, side: Side, folder: Path) -> None:
    known, last = graph.known(pair.name, side, "train"), -1
    with (folder / "codes").open("wb") as file:
        for start in range(0, len(known), CHUNK):
            codes = np.unique(known.keys[start : start + CHUNK] // known.packing.answers)
            file.write(codes[codes > last].tobytes())
            last = codes[-1]
        streamed = np.empty(0, np.int64)
        for triples in _streamed(graph, pair):
            streamed = np.union1d(streamed, query_codes(pair, side, triples))
        file.write(streamed.tobytes())


def _strike_answers(
    graph: Graph, pair: Pair, side: Side, codes: np.ndarray, lists: np.ndarray, depth: int
) -> None:
    for triples in _streamed(graph, pair):
        rows = np.searchsorted(codes, query_codes(pair, side, triples))
        found, places = np.nonzero(lists[rows] == triples[:, ANSWER[side], None])
        lists[rows[found], places] = -1
    for start in range(0, len(lists), CHUNK):
        some = lists[start : start + CHUNK]
        some[(some >= 0).cumsum(axis=1) > depth] = -1


def _streamed(graph: Graph, pair: Pair) -> Iterator[np.ndarray]:
    stream = graph.stream(pair.name)
    return (pair.both_ways(triples) for triples, _ in (stream.chunks() if stream else ()))
