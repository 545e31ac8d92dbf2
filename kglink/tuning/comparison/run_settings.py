"""The settings of runs, as dotted keys, and those in which the runs differ."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from kglink.config import Encoding, Scoring
from kglink.model.link_model import LinkModel
from kglink.model.saving import describe
from kglink.support.yaml_reader import read_yaml
from kglink.training.arguments import TrainSettings

OF_THE_MODEL = {*Encoding.model_fields, *Scoring.model_fields}
OF_LOGGING = ("report_to", "log_every", "checkpoint_every")


def config_of(run: str) -> dict[str, Any] | None:
    """A model without its run has none."""
    folder = Path(run).absolute()
    for place in [folder, folder.parent] if folder.name == "model" else [folder]:
        if (file := place / "config.yaml").is_file() and isinstance(config := read_yaml(file), dict):
            return config if isinstance(config.get("train"), dict) else None
    return None


def settings_of_model(model: LinkModel) -> dict[str, Any]:
    """With the defaults, so that it makes no difference whether a config spelled one out."""
    return dict(_dotted(describe(model)))


def settings_of_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the data and of training. A setting that is newer than the run had its default."""
    settings = dict(_dotted(TrainSettings().model_dump(exclude={*OF_LOGGING}), "train"))
    train = {key: value for key, value in config["train"].items() if key not in OF_LOGGING}
    settings |= dict(_dotted(train, "train"))
    sources = {name: config.get(name) for name in ("nodes", "edges")}
    for section in ("entities", "pairs"):
        sources |= {f"{section}.{name}": source for name, source in (config.get(section) or {}).items()}
    for key, source in sources.items():
        own = {name: value for name, value in (source or {}).items() if name not in OF_THE_MODEL}
        settings |= dict(_dotted(own, key))
    return settings | {name: config.get(name) or None for name in ("metrics", "callbacks")}


def differing(settings: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Each run's value of the keys in which they differ. It is None where a run has no such key."""
    keys = sorted({key for own in settings for key in own})
    columns = {key: [own.get(key) for own in settings] for key in keys}
    return {key: values for key, values in columns.items() if any(value != values[0] for value in values)}


def _dotted(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _dotted(item, f"{key}.{name}" if key else name)
    else:
        yield key, json.loads(json.dumps(value, default=str))
