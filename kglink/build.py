"""From a config to a graph, a model and a trainer."""

from pathlib import Path
from typing import Any, TypeVar

import torch

from kglink.config import Config, ScorerConfig, Scoring, Spec
from kglink.data.graph import Graph
from kglink.data.importing.entity_tables import relation_texts
from kglink.evaluation.metrics import Metric
from kglink.model.decoders.base import Decoder
from kglink.model.encoders.base import Encoder
from kglink.model.losses import Loss
from kglink.model.scorer import Scorer
from kglink.model.specs import from_config
from kglink.prediction.predictor import LinkPredictor
from kglink.support.hashing import seed_of
from kglink.training.arguments import TrainingArguments
from kglink.training.callbacks import Callback
from kglink.training.trainer import Trainer

AnyTrainer = TypeVar("AnyTrainer", bound=Trainer)


def build_graph(config: Config, strict: bool = True) -> Graph:
    return Graph.from_tables(
        config.entities,
        config.pairs,
        nodes=config.nodes,
        edges=config.edges,
        data_dir=config.data_dir,
        strict=strict,
    )


@torch.random.fork_rng(devices=[])
def build_model(config: Config, graph: Graph) -> LinkPredictor:
    # A user's class may draw its weights when it is made.
    torch.default_generator.manual_seed(seed_of(config.train.seed))
    encoders = {}
    for type in graph.schema.entities:
        key, specs = f"entities.{type}", config.entities[type].encoders if type in config.entities else []
        if not specs and config.nodes:
            key, specs = "nodes", config.nodes.encoders
        encoders[type] = _make_all(Encoder, specs, f"{key}.encoders")
    scorers = {}
    for pair in graph.schema.pairs:
        own = config.pairs.get(pair)
        if config.edges and not (own and (own.scorers or own.only_scorer)):
            scorers[pair] = _scorers(config.edges, "edges", config.data_dir)
        else:
            scorers[pair] = _scorers(own or Scoring(), f"pairs.{pair}", config.data_dir)
    return LinkPredictor(graph.schema, encoders, scorers, dim=config.dim)


def build_arguments(config: Config, overwrite: bool = False) -> TrainingArguments:
    output = Path(config.output).expanduser()
    return TrainingArguments(**dict(config.train), output=output, wandb=config.wandb, overwrite=overwrite)


def build_trainer(config: Config, graph: Graph, overwrite: bool = False) -> Trainer:
    return build_as(Trainer, config, graph, overwrite)


def build_as(kind: type[AnyTrainer], config: Config, graph: Graph, overwrite: bool = False) -> AnyTrainer:
    return kind(
        build_model(config, graph),
        graph,
        build_arguments(config, overwrite),
        metrics=_make_all(Metric, config.metrics, "metrics"),
        callbacks=_make_all(Callback, config.callbacks, "callbacks"),
        config=config.model_dump(exclude_unset=True, warnings=False),
    )


def _scorers(scoring: Scoring, key: str, data_dir: str) -> list[Scorer]:
    keyed = {f"{key}.scorers.{number}": scorer for number, scorer in enumerate(scoring.scorers)}
    scorers = []
    for own_key, scorer in (keyed or {key: ScorerConfig(**scoring.only_scorer)}).items():
        settings = {name: value for name, value in scorer if value is not None}
        for name, base in (("decoder", Decoder), ("loss", Loss)):
            if spec := settings.get(name):
                settings[name] = from_config(base, spec.model_dump(), f"{own_key}.{name}")
        if query := scorer.query:
            settings["query"] = dict(query)
            if isinstance(query.relations, str):
                path = Path(data_dir) / query.relations
                settings["query"]["relations"] = relation_texts(path, f"{own_key}.query.relations")
        scorers.append(Scorer(**settings))
    return scorers


def _make_all(base: type, specs: list[Spec], key: str) -> list[Any]:
    return [from_config(base, spec.model_dump(), f"{key}.{number}") for number, spec in enumerate(specs)]
