"""PyTorch-BigGraph: ComplEx with 256 reals in fp32, on a Hogwild worker for each core."""

import logging
import re
from pathlib import Path
from typing import Any, get_args

import attr
import torchbiggraph.schema
from torchbiggraph.config import ConfigSchema, parse_config
from torchbiggraph.converters.import_from_tsv import convert_input_data
from torchbiggraph.eval import do_eval_and_report_stats
from torchbiggraph.filtered_eval import FilteredRankingEvaluator
from torchbiggraph.train import train

from benchmarks.running import CORES, serve

SPLITS = ("train", "valid", "test")
BEST = {"batch_size": 1000, "num_batch_negs": 500, "num_uniform_negs": 1000, "lr": 0.1}


class Timings(logging.Handler):
    """The seconds of each pass over the triples, as it times them itself: without any reading or writing."""

    def __init__(self) -> None:
        super().__init__()
        self.passes: list[tuple[int, float]] = []
        logger = logging.getLogger("torchbiggraph")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if found := re.search(r"Processed (\d+) edges in (\S+) s", record.getMessage()):
            self.passes.append((int(found[1]), float(found[2])))


def speed(folder: str, data: str, **settings: Any) -> dict[str, Any]:
    timings = Timings()
    _train(_imported(Path(folder), Path(data), settings), epochs=2)
    triples, seconds = timings.passes[-1]
    return {"rate": triples / seconds}


def ranking(folder: str, data: str, batch_size: int = 500) -> dict[str, Any]:
    config, timings = _imported(Path(folder), Path(data), {}), Timings()
    _train(config, epochs=1)
    _valid_mrr(config, batch_size)
    triples, seconds = timings.passes[-1]
    return {"rate": 2 * triples / seconds}


def curve(folder: str, data: str, seconds: float, goal: float, **settings: Any) -> dict[str, Any]:
    """The valid MRR after every second epoch, until the `goal` or for `seconds` of training."""
    config, timings, points, spent = _imported(Path(folder), Path(data), settings), Timings(), [], 0.0
    while spent < seconds and not (points and points[-1][1] >= goal):
        timings.passes.clear()
        _train(config, epochs=2 * len(points) + 2)
        spent += sum(seconds for _, seconds in timings.passes)
        points.append((spent, _valid_mrr(config)))
    return {"curve": points}


def _imported(folder: Path, data: Path, settings: dict[str, Any]) -> ConfigSchema:
    config = parse_config(
        {
            "entity_path": str(folder / "entities"),
            "edge_paths": [str(folder / split) for split in SPLITS],
            "checkpoint_path": str(folder / "model"),
            "entities": {"all": {"num_partitions": 1}},
            "relations": [{"name": "all", "lhs": "all", "rhs": "all", "operator": "complex_diagonal"}],
            "dynamic_relations": True,
            "dimension": 256,
            "global_emb": False,
            "comparator": "dot",
            "loss_fn": "softmax",
            "eval_fraction": 0,
            "hogwild_delay": 0,
            "workers": CORES,
        }
        | BEST
        | settings
    )
    files = [data / f"{split}.tsv" for split in SPLITS]
    convert_input_data(
        config.entities, config.relations, config.entity_path, config.edge_paths, files, 0, 2, 1, 1, 1, True
    )
    return config


def _train(config: ConfigSchema, epochs: int) -> None:
    train(attr.evolve(config, edge_paths=config.edge_paths[:1], num_epochs=epochs))


def _valid_mrr(config: ConfigSchema, batch_size: int = 500) -> float:
    relations = [attr.evolve(relation, all_negs=True) for relation in config.relations]
    valid = attr.evolve(
        config,
        edge_paths=config.edge_paths[1:2],
        relations=relations,
        num_uniform_negs=0,
        batch_size=batch_size,
    )
    *_, (_, _, stats) = do_eval_and_report_stats(
        valid, None, FilteredRankingEvaluator(valid, config.edge_paths)
    )
    return stats.metrics["mrr"]


def _unpack_optional(annotation: Any) -> Any:
    """Its own compares annotations by identity, which fails once torch has filled the cache of `typing`."""
    if type(None) not in get_args(annotation):
        raise TypeError(f"{annotation} is not optional")
    return get_args(annotation)[0]


torchbiggraph.schema.unpack_optional = _unpack_optional

if __name__ == "__main__":
    serve(speed, ranking, curve)
