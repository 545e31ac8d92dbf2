"""A model's folder: JSON, safetensors and Arrow, with nothing in it that is run or unpickled.

config.json        format_version, what makes the encoders and scorers again, and the files' checksums
model.safetensors  the dense weights
tables/            each table in blocks of consecutive rows
encoders/          what an encoder needs beside weights, such as a tokenizer
graph/             ids, names, the columns that the model reads, and the known triples
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from pydantic import ConfigDict, PositiveInt
from torch import Tensor, nn

from kglink.data.graph import Graph
from kglink.distributed.sharded import load_tensors, save_tensors
from kglink.distributed.world import World
from kglink.errors import InputError, KglinkError, under
from kglink.model.decoders.base import Decoder
from kglink.model.encoders.base import Encoder
from kglink.model.fsdp import gathered, shard_like
from kglink.model.integrity import CONFIG, check_files, check_inside, reading
from kglink.model.link_model import LinkModel
from kglink.model.losses import Loss
from kglink.model.precision import Precision, is_fast
from kglink.model.scorer import Scorer
from kglink.model.specs import from_saved, spec_of
from kglink.schema import Schema
from kglink.support.files import read_json
from kglink.support.settings import Settings

FORMAT_VERSION = 2
ENCODER_STATE = ("name", "share", "columns", "aliases", "fitted")

Model = TypeVar("Model", bound=LinkModel)


class _Outline(Settings):
    """What every model's config has."""

    model_config = ConfigDict(extra="ignore", strict=True)

    dim: PositiveInt
    precision: Precision
    entities: dict[str, dict]
    pairs: dict[str, dict]
    encoder_states: list[dict]
    records: dict[str, Any]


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


def save_model(model: LinkModel, folder: Path, compared: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Write all but `config.json`, which is returned. The `compared` columns stay too. Collective."""
    save_weights(model, folder)
    if model.world.is_main:
        for number, group in enumerate(model.sharing().values()):
            (files := folder / "encoders" / str(number)).mkdir(parents=True)
            group[0][1].save_files(files)
        columns = {type: list(compared[type]) for type in model.encoders}
        for type, encoder in model.each_encoder():
            columns[type] += [encoder.aliases.get(name, name) for name in encoder.columns]
        model.graph.save(folder / "graph", columns)
    states = [{name: getattr(encoder, name) for name in ENCODER_STATE} for _, encoder in model.each_encoder()]
    values = {"precision": model.precision, "encoder_states": states}
    return {"format_version": FORMAT_VERSION, **describe(model), **values}


def read_config(folder: Path) -> dict[str, Any]:
    check_inside(folder, folder / CONFIG)
    try:
        config = read_json(folder / CONFIG)
        version = config["format_version"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{folder}: holds no kglink model, or its {CONFIG} is damaged") from error
    check_version(folder, version, FORMAT_VERSION)
    with under(f"{folder / CONFIG} is damaged", leading=True):
        _Outline.parse(config)
    return config


def check_version(folder: Path, version: Any, known: int) -> None:
    if not isinstance(version, int) or version > known:
        raise InputError(
            f"{folder}: has format_version {version}, and this kglink reads up to {known}. Upgrade kglink."
        )


def load_model(
    cls: type[Model], folder: Path, config: Mapping[str, Any], custom: Sequence[Any], world: World
) -> Model:
    """Collective."""
    check_files(folder, config, world)
    graph = Graph.open(folder / "graph")
    with reading(folder / CONFIG), under(str(folder / CONFIG), leading=True):
        model = _make_parts(cls, graph.schema, config, list(custom))
    model.graph = graph
    model.precision = config["precision"] if is_fast(world.device, config["precision"]) else "fp32"
    for number, group in enumerate(model.sharing().values()):
        with reading(files := folder / "encoders" / str(number)):
            group[0][1].load_files(files)
    with reading(folder / CONFIG):
        model.build()
    model.place(world, seed=None)
    load_weights(model, folder)
    return model.eval()


def _make_parts(cls: type[Model], schema: Schema, config: Mapping[str, Any], custom: list[Any]) -> Model:
    # A part that is left out would get the default one, whose weights may happen to fit.
    if (list(config["entities"]), list(config["pairs"])) != (list(schema.entities), list(schema.pairs)):
        raise InputError("is damaged, or its types and pairs are not those of graph/graph.json")
    states = iter(config["encoder_states"])
    encoders: dict[str, list[Encoder]] = {type: [] for type in config["entities"]}
    for type, entry in config["entities"].items():
        for spec in entry["encoders"]:
            encoder, state = from_saved(Encoder, spec, custom), next(states)
            vars(encoder).update({name: state[name] for name in ENCODER_STATE})
            encoders[type].append(encoder)
    scorers = {
        pair: [_load_scorer(spec, custom) for spec in entry["scorers"]]
        for pair, entry in config["pairs"].items()
    }
    return cls(schema, encoders, scorers, dim=config["dim"])


def _load_scorer(spec: Mapping[str, Any], custom: list[Any]) -> Scorer:
    decoder, loss = from_saved(Decoder, spec["decoder"], custom), from_saved(Loss, spec["loss"], custom)
    return Scorer(**dict(spec, decoder=decoder, loss=loss))
