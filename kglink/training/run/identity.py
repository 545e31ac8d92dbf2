"""What a run was trained on and with, as dotted keys with JSON values. `guard.py` compares them."""

import inspect
import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from kglink.data.ragged import Ragged
from kglink.errors import under
from kglink.model.encoders.text.queries import Query
from kglink.model.link_model import LinkModel
from kglink.model.scorer import Scorer
from kglink.schema import Pair
from kglink.support.files import checksum_of
from kglink.support.hashing import digest, uniform
from kglink.training.arguments import TrainSettings

DATA = "data: "
CHECKED_TEXTS, BLOCK = 256, 1 << 18
# These parts of a backbone's config change no vector, and libraries set some of them as they go.
UNUSED_CONFIG = ("_", "architectures", "dtype", "id2label", "label2id", "transformers_version", "use_cache")


def data_of(model: LinkModel) -> dict[str, Any]:
    return {DATA + key: value for key, value in model.graph.describe().items()}


def defaults_of(model: LinkModel) -> dict[str, Any]:
    """What a key stands for where a run has not recorded it, because the key is newer than the run."""
    defaults = {"train": TrainSettings().model_dump()}
    for type, encoder in model.each_encoder():
        defaults[model.key_of(type, encoder)] = encoder.defaults()
    for pair, scorers in model.scorers.items():
        defaults[f"{DATA}pairs.{pair}"] = _default_arguments(Pair)
        for number, scorer in enumerate(scorers):
            parts = {"decoder": scorer.decoder.defaults(), "loss": scorer.loss.defaults()}
            parts["query"] = Query().model_dump() if scorer.query else None
            defaults[f"pairs.{pair}.scorers.{number}"] = _default_arguments(Scorer) | parts
    return dict(flat(json.loads(json.dumps(defaults, default=str))))


def _default_arguments(kind: type) -> dict[str, Any]:
    parameters = inspect.signature(kind).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def unread_columns(model: LinkModel) -> list[str]:
    """The keys in `data_of` of the columns that no encoder reads."""
    keys = []
    for type, entities in model.graph.entities.items():
        encoders = model.encoders[type].values()
        read = {entities.spell(e.aliases.get(name, name)) for e in encoders for name in e.columns}
        keys += [f"{DATA}entities.{type}.columns.{name}" for name in {*entities.table.column_names} - read]
    return keys


def reading_of(model: LinkModel) -> dict[str, Any]:
    """Which columns are read, in which order. The settings can leave that to the tables."""
    reading: dict[str, Any] = {}
    for type, encoder in model.each_encoder():
        columns = [encoder.aliases.get(name, name) for name in encoder.columns]
        reading[f"the list of columns that {model.key_of(type, encoder)} reads"] = columns
    if any(scorer.query and scorer.query.neighbours for _, scorer in model.each_scorer()):
        reading |= {f"entities.{type}.name": e.name_column for type, e in model.graph.entities.items()}
    return reading


def tokens_of(model: LinkModel) -> dict[str, str]:
    """A hash of what each pretrained tokenizer makes of some texts. A checkpoint does not hold tokenizers."""
    hashes = {}
    for type, encoder in model.each_encoder():
        if encoder.abilities.backbone is not None:
            key, entities = model.key_of(type, encoder), model.graph.entities[type]
            some = entities.take(np.arange(0, len(entities), 1 + len(entities) // CHECKED_TEXTS))
            with under(key):
                inputs = encoder.prepare(encoder.aliased(some)).values()
            hashes[key] = digest([rows.values.tolist() for rows in inputs if isinstance(rows, Ragged)])
    return hashes


def configs_of(model: LinkModel) -> dict[str, Any]:
    """What each pretrained model says of its architecture. A checkpoint does not hold that either."""
    values: dict[str, Any] = {}
    for type, encoder in model.each_encoder():
        config: Any = getattr(encoder.abilities.backbone, "config", None)
        if hasattr(config, "to_dict"):
            used = {name: v for name, v in flat(config.to_dict()) if not name.startswith(UNUSED_CONFIG)}
            values |= dict(flat(plain(used), f"the pretrained config of {model.key_of(type, encoder)}"))
    return values


def weight_files_of(model: LinkModel) -> dict[str, list[int]]:
    """The checksums of each `model` that is a folder. They identify it, wherever it is."""
    checksum, checksums = cache(checksum_of), {}
    for type, encoder in model.each_encoder():
        if encoder.abilities.backbone is not None and (folder := encoder.arguments.get("model")):
            files = [
                path for suffix in ("safetensors", "bin") for path in Path(str(folder)).glob(f"*.{suffix}")
            ]
            if files:
                checksums[f"{model.key_of(type, encoder)}.model"] = sorted(map(checksum, files))
    return checksums


def frozen_weights(model: LinkModel) -> dict[str, dict[str, Tensor]]:
    """For each component that has any, the weights that a checkpoint leaves out because they never change.

    A backbone's pooler does not count. It is never run, and many models come without weights for it.
    """
    frozen: dict[str, Tensor] = {
        name: weight
        for name, weight in model.weights().items()
        if isinstance(weight, nn.Parameter) and not weight.requires_grad and ".backbone.pooler." not in name
    }
    own = {key: {n: w for n, w in frozen.items() if n.startswith(f"{key}.")} for key in model.components()}
    return {key: weights for key, weights in own.items() if weights}


def sketch(weights: Iterable[Tensor]) -> list[float]:
    """The weights' projection on a random direction, and their norm.

    Unlike a hash, these move only a little where another machine rounds a frozen random weight otherwise.
    """
    direction, projection, squares = torch.from_numpy(uniform(np.arange(BLOCK), 1) - 0.5), 0.0, 0.0
    for weight in weights:
        for block in weight.flatten().split(BLOCK):
            values = block.double()
            projection += float(values @ direction[: len(values)])
            squares += float(values @ values)
    return [projection, squares**0.5]


def arguments_of(made: object) -> dict[str, Any]:
    """The arguments that a user's object keeps under their own names, as far as they are plain values."""
    names = inspect.signature(type(made).__init__).parameters
    return plain({name: getattr(made, name, None) for name in names if name != "last_epoch"})


def plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are numbers, texts or lists of them. The text of others may differ from run to run."""

    def is_plain(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(map(is_plain, value))
        return isinstance(value, int | float | str) and value == value  # NaN would never be the same.

    return json.loads(json.dumps({name: value for name, value in values.items() if is_plain(value)}))


def flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield f"the number of {key}", len(value)
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from flat(item, f"{key}.{name}" if key else name)
    else:
        yield key, value
