"""A model's folder: JSON, safetensors and Arrow, with nothing in it that is run or unpickled.

config.json        format_version, and what makes the encoders and scorers again
model.safetensors  the dense weights
tables/            each table in blocks of consecutive rows
encoders/          what an encoder needs beside weights, such as a tokenizer
graph/             ids, names, the columns that encoders read, and the known triples
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from kglink.data.graph import Graph
from kglink.distributed.sharded import load_tensors, save_tensors
from kglink.distributed.world import World
from kglink.errors import InputError, KglinkError
from kglink.model.decoders.base import Decoder
from kglink.model.encoders.base import Encoder
from kglink.model.fsdp import gathered, shard_like
from kglink.model.link_model import LinkModel
from kglink.model.losses import Loss
from kglink.model.precision import is_fast
from kglink.model.scorer import Scorer
from kglink.model.specs import from_saved, spec_of
from kglink.support.files import read_json

FORMAT_VERSION = 1
CONFIG = "config.json"

Model = TypeVar("Model", bound=LinkModel)


def describe(model: LinkModel) -> dict[str, Any]:
    """The model's structure, in JSON values."""
    entities = {type: {"encoders": [*map(spec_of, own.values())]} for type, own in model.encoders.items()}
    pairs = {pair: {"scorers": [*map(_describe_scorer, own)]} for pair, own in model.scorers.items()}
    return {"dim": model.dim, "entities": entities, "pairs": pairs}


def _describe_scorer(scorer: Scorer) -> dict[str, Any]:
    names = ("encoders", "normalize", "temperature", "learn_temperature", "weight")
    settings = {name: getattr(scorer, name) for name in names}
    settings["query"] = scorer.query and dict(scorer.query)
    return {"decoder": spec_of(scorer.decoder), "loss": spec_of(scorer.loss), **settings}


def save_weights(model: LinkModel, folder: Path, *, frozen: bool = True) -> None:
    """Collective. Without `frozen`, parameters that training leaves alone are not written."""
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    weights = gathered(model.weights() if frozen else unfrozen(model.weights()), model.world)
    if model.world.is_main:
        save_tensors(weights, folder / "model.safetensors")
    for number, table in enumerate(model.tables().values()):
        table.rows.save(folder / "tables", str(number))


@torch.no_grad()
def load_weights(model: LinkModel, folder: Path, *, frozen: bool = True) -> None:
    path = folder / "model.safetensors"
    saved = load_tensors(path)
    for name, weight in (model.weights() if frozen else unfrozen(model.weights())).items():
        if name not in saved or saved[name].shape != weight.shape:
            raise KglinkError(f"{path}: has no {name} of shape {list(weight.shape)}, as the model needs")
        weight.copy_(shard_like(saved[name], weight))
    for number, table in enumerate(model.tables().values()):
        table.rows.load(folder / "tables", str(number))


def unfrozen(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The trained parameters, and the buffers."""
    return {name: w for name, w in weights.items() if w.requires_grad or not isinstance(w, nn.Parameter)}


def save_model(model: LinkModel, folder: Path) -> dict[str, Any]:
    """Write all but `config.json`, whose content is returned. Collective."""
    save_weights(model, folder)
    if model.world.is_main:
        for number, group in enumerate(model.sharing().values()):
            (files := folder / "encoders" / str(number)).mkdir(parents=True)
            group[0][1].save_files(files)
        columns: dict[str, list[str]] = {type: [] for type in model.encoders}
        for type, encoder in model.each_encoder():
            columns[type] += [encoder.aliases.get(name, name) for name in encoder.columns]
        model.graph.save(folder / "graph", columns)
    names = ("name", "share", "columns", "aliases", "fitted")
    states = [{name: getattr(encoder, name) for name in names} for _, encoder in model.each_encoder()]
    values = {"precision": model.precision, "encoder_states": states}
    return {"format_version": FORMAT_VERSION, **describe(model), **values}


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config = read_json(folder / CONFIG)
        version = config["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{folder}: holds no kglink model, or its {CONFIG} is damaged") from error
    check_version(folder, version, FORMAT_VERSION)
    return config


def check_version(folder: Path, version: Any, known: int) -> None:
    if not isinstance(version, int) or version > known:
        raise InputError(
            f"{folder}: has format_version {version}, and this kglink reads up to {known}. Upgrade kglink."
        )


def load_model(
    cls: type[Model], folder: Path, config: Mapping[str, Any], custom: Sequence[Any], world: World
) -> Model:
    graph, states = Graph.open(folder / "graph"), iter(config["encoder_states"])
    encoders: dict[str, list[Encoder]] = {type: [] for type in config["entities"]}
    unused = list(custom)
    for type, entry in config["entities"].items():
        for spec in entry["encoders"]:
            encoder = from_saved(Encoder, spec, unused)
            vars(encoder).update(next(states))
            encoders[type].append(encoder)
    scorers = {
        pair: [_load_scorer(spec, unused) for spec in entry["scorers"]]
        for pair, entry in config["pairs"].items()
    }
    model = cls(graph.schema, encoders, scorers, dim=config["dim"])
    model.graph = graph
    model.precision = config["precision"] if is_fast(world.device, config["precision"]) else "fp32"
    for number, group in enumerate(model.sharing().values()):
        group[0][1].load_files(folder / "encoders" / str(number))
    model.build()
    model.place(world, seed=None)
    load_weights(model, folder)
    return model.eval()


def _load_scorer(spec: Mapping[str, Any], custom: list[Any]) -> Scorer:
    decoder, loss = from_saved(Decoder, spec["decoder"], custom), from_saved(Loss, spec["loss"], custom)
    return Scorer(**dict(spec, decoder=decoder, loss=loss))
