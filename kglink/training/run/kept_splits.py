"""A warm start must not be tested on triples that the old model was trained on."""

import shutil
from pathlib import Path

import numpy as np

from kglink.data.graph import Graph
from kglink.data.importing.pairs.earlier import EarlierSplits
from kglink.errors import InputError, under
from kglink.prediction.pretrained import find_model
from kglink.schema import SPLITS
from kglink.support.console import warn
from kglink.training.arguments import TrainingArguments

# The old model's ids and triples, for a resume, which must not depend on that model.
OLD_GRAPH = "checkpoints/warm_start_graph"


def graph_to_train_on(graph: Graph, args: TrainingArguments, is_resumed: bool) -> Graph:
    """`graph`, where each triple that the model of `train.warm_start` knows has its split of then."""
    if not args.warm_start:
        return graph
    if Path(args.warm_start).resolve().is_relative_to(args.output.resolve()):
        raise InputError(
            f"train.warm_start: {args.warm_start} is in this run's `output`; choose another output"
        )
    if is_resumed:
        folder = args.output / OLD_GRAPH
        return graph.split_like(Graph.open(folder)) if folder.exists() else graph
    with under("train.warm_start", leading=True):
        old = Graph.open(find_model(args.warm_start, {}) / "graph")
    return graph.split_like(old)


def keep_old_graph(old: Graph | None, graph: Graph, output: Path) -> None:
    """On the main process, when a run begins. `old` is the graph of its warm start, if it has one."""
    shutil.rmtree(output / OLD_GRAPH, ignore_errors=True)
    if old is not None and graph.keeps_splits:
        old.save(output / OLD_GRAPH, columns={})


def warn_of_trained(old: Graph, graph: Graph) -> None:
    """Splits that are given as files, or made anew, may hold out what the old model has learned."""
    earlier = EarlierSplits(old, {type: entities.ids for type, entities in graph.entities.items()})
    for name, pair in graph.schema.pairs.items():
        for split in SPLITS[1:] if earlier.has(pair) else ():
            labels = earlier.of(pair, graph.triples(name, split), graph.times(name, split))
            if count := np.count_nonzero(labels == SPLITS.index("train")):
                warn(
                    f"pairs.{name}: the model of train.warm_start was trained on {count:,} of the "
                    f"{len(labels):,} {split} triples, so the metrics will be too good."
                )
