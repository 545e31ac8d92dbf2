"""From a YAML file and dotted overrides to validated settings."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, PositiveFloat, model_validator

from kglink.data.files.layouts import sources_of
from kglink.data.importing.sources import EdgesSource, EntitySource, NodesSource, PairSource
from kglink.errors import InputError
from kglink.model.encoders.text.queries import Query
from kglink.support.settings import Settings
from kglink.support.yaml_reader import MAX_DEPTH, parse_yaml, read_yaml
from kglink.training.arguments import TrainSettings, WandbSettings, for_all_parts
from kglink.training.run.folder import is_run, last_place

PATH_KEYS = ("data_dir", "output", "train.warm_start")


class Spec(Settings):
    """A class by its `kind`, and its arguments, which are checked once the class is known."""

    model_config = ConfigDict(extra="allow")
    kind: str

    @model_validator(mode="before")
    @classmethod
    def _kind_alone(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


def _with_column_lists(encoders: Any) -> Any:
    """`columns: title` stands for `columns: [title]`, as it does in a pair."""

    def listed(spec: Any) -> Any:
        is_one = isinstance(spec, dict) and isinstance(spec.get("columns"), str | int)
        return spec | {"columns": [str(spec["columns"])]} if is_one else spec

    encoders = _listed(encoders)
    return list(map(listed, encoders)) if isinstance(encoders, list) else encoders


Specs = Annotated[list[Spec], BeforeValidator(_listed)]
EncoderSpecs = Annotated[list[Spec], BeforeValidator(_with_column_lists)]
BlankIsEmpty = BeforeValidator(lambda value: value or {})


class QueryConfig(Query):
    relations: str | dict[str, str] = Field(default_factory=dict)  # type: ignore[assignment]


class OnlyScorer(Settings):
    decoder: Spec | None = None
    loss: Spec | None = None
    normalize: bool | None = None
    temperature: PositiveFloat | None = None
    learn_temperature: bool | None = None
    query: QueryConfig | None = None


class ScorerConfig(OnlyScorer):
    encoders: list[str] | None = None
    weight: float | None = None


class Scoring(OnlyScorer):
    """A list of `scorers`, or the keys of the only one."""

    scorers: list[ScorerConfig] = Field(default_factory=list)

    @property
    def only_scorer(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in OnlyScorer.model_fields if getattr(self, key) is not None}

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.scorers and self.only_scorer:
            raise ValueError(f"with `scorers`, `{next(iter(self.only_scorer))}` belongs to one of them")
        return self


class Encoding(Settings):
    encoders: EncoderSpecs = Field(default_factory=list)

    @property
    def encoder_columns(self) -> list[str]:
        """The columns that the encoders name."""
        named = (getattr(spec, "columns", None) for spec in self.encoders)
        return [str(name) for names in named if isinstance(names, list | dict) for name in names]


class EntityConfig(Encoding, EntitySource):
    pass


class NodesConfig(Encoding, NodesSource):
    pass


class PairConfig(PairSource, Scoring):
    pass


class EdgesConfig(EdgesSource, Scoring):
    pass


class Config(Settings):
    data_dir: str = "."
    entities: dict[str, Annotated[EntityConfig, BlankIsEmpty]] = Field(default_factory=dict)
    pairs: dict[str, PairConfig] = Field(default_factory=dict)
    nodes: NodesConfig | None = None
    edges: EdgesConfig | None = None
    dim: int | None = Field(None, ge=1, le=1 << 40)
    train: TrainSettings = Field(default_factory=TrainSettings)
    metrics: Specs = Field(default_factory=list)
    callbacks: Specs = Field(default_factory=list)
    wandb: WandbSettings = Field(default_factory=WandbSettings)
    output: str = Field(min_length=1)


def load_config(source: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Config:
    """`source` is a YAML file, or a graph as `Graph.from_path` takes it.

    `data_dir` in a file is relative to that file. As an override, like `output`, it is relative to here.
    A run's folder, or its config.yaml, stands for that run, wherever it has been copied or moved.
    """
    path = Path(source).absolute()
    if (path / "config.yaml").is_file() and _stands_for_its_config(path):
        path = path / "config.yaml"
    is_yaml = path.suffix.lower() in (".yaml", ".yml") and not path.is_dir()
    values = read_yaml(path) if is_yaml else sources_of(source)
    if not isinstance(values, dict):
        raise InputError(f"{path}: a config is a mapping, with keys such as `entities` and `pairs`")
    values = json.loads(json.dumps(values))  # Aliases become copies, so an override changes only its own key.
    if isinstance(data_dir := values.get("data_dir") or ".", str):
        values["data_dir"] = str(path.parent / os.path.expanduser(data_dir))  # noqa: PTH111 (never raises)
    if is_of_run := is_yaml and is_run(path.parent):
        _follow_run(values, path)
    name = path.name if path.is_dir() else path.name.split(".")[0]
    name = path.parent.name if path.stem == "config" else name
    values.setdefault("output", f"runs/{name or 'kglink'}")
    for override in overrides:
        _override(values, override)
    try:
        _refuse_misplaced(values)
        config = Config.parse(values)
    except InputError as error:
        overridden = str(error).startswith(tuple(text.lstrip("-").partition("=")[0] for text in overrides))
        raise InputError(f"{source}: {error}" if is_yaml and not overridden else str(error)) from None
    config.data_dir = str(Path(config.data_dir).absolute())
    if is_of_run:
        if not (
            config.edges
            or any(pair.has_triples or (pair.one_to_one and pair.head) for pair in config.pairs.values())
        ):
            raise InputError(f"{path}: names no data, as that run was started from Python. Resume it there.")
        _find_models(config)
    return config


def settings_alone(overrides: Sequence[str]) -> Config:
    """For a graph that is made already."""
    values: dict[str, Any] = {"output": "runs/kglink"}
    for override in overrides:
        _override(values, override)
    _refuse_misplaced(values)
    return Config.parse(values)


def _stands_for_its_config(folder: Path) -> bool:
    """A file such as `train.tsv` makes a folder a data set, but a `train.log` does not make a run one."""
    if not any(folder.glob("train*")):
        return True
    values = read_yaml(folder / "config.yaml") if is_run(folder) else None
    return isinstance(values, dict) and values.get("data_dir") != values.get("output")


def _follow_run(values: dict[str, Any], file: Path) -> None:
    """The config of a copied or moved run names its old place. An `output` that a person put in it stays."""
    run, output, data_dir = file.parent, values.get("output"), values.get("data_dir")
    if not isinstance(output, str):
        return
    if place := last_place(run):
        is_old_place = output == place
    else:
        is_old_place = file.name == "config.yaml" and Path(output).is_absolute()
    if is_old_place:
        values["output"] = str(run)
        if isinstance(data_dir, str) and not Path(data_dir).exists():  # The data may have moved with it.
            beside = (run / os.path.relpath(data_dir, output)).resolve()
            values["data_dir"] = str(beside) if beside.exists() else data_dir


def _find_models(config: Config) -> None:
    """A `model` folder is relative to the working directory, which a resume may not share with the start."""
    for source in filter(None, [*config.entities.values(), config.nodes]):
        for spec in source.encoders:
            arguments = spec.model_extra or {}
            name = arguments.get("model")
            if isinstance(name, str) and not Path(name).exists() and Path(config.data_dir, name).is_dir():
                arguments["model"] = str(Path(config.data_dir, name))


def _refuse_misplaced(values: dict[str, Any]) -> None:
    """A real key at the wrong level is told its place, which no nearest spelling would find."""
    homes = dict.fromkeys(PairConfig.model_fields, f"pairs.{_only_name(values.get('pairs'))}")
    homes["encoders"] = f"entities.{_only_name(values.get('entities'))}"
    homes |= dict.fromkeys(TrainSettings.model_fields, "train")
    for key in values:
        if key in homes and key not in Config.model_fields:
            raise InputError(f"{key}: unknown key. Did you mean '{homes[key]}.{key}'?")
    for key in train if isinstance(train := values.get("train"), dict) else ():
        if key in Config.model_fields and key not in TrainSettings.model_fields:
            raise InputError(f"train.{key}: unknown key. Did you mean {key!r}, at the top level?")


def _only_name(section: Any) -> str:
    return next(iter(section)) if isinstance(section, dict) and len(section) == 1 else "NAME"


def _override(values: dict[str, Any], override: str) -> None:
    """Apply `dotted.key=value`. A sweep's agent writes it as `--dotted.key=value`."""
    key, equals, text = override.removeprefix("--").partition("=")
    parts = key.split(".")
    if not equals or not all(parts) or len(parts) > MAX_DEPTH:
        raise InputError(f"{override}: expected an override such as train.epochs=3")
    holder: Any = values
    for depth, part in enumerate(parts):
        place = _place(holder, part, ".".join(parts[: depth + 1]))
        if depth == len(parts) - 1:
            holder[place] = text if key in PATH_KEYS else _value(text, key)
            return
        inner = holder[place] if isinstance(holder, list) else holder.get(place)
        if isinstance(inner, str) and (part in ("decoder", "loss") or isinstance(holder, list)):
            inner = {"kind": inner}
        if part == "learning_rate" and isinstance(inner, int | float):
            inner = for_all_parts(inner)
        holder[place] = holder = inner if isinstance(inner, dict | list) else {}


def _place(holder: Mapping[str, Any] | list[Any], part: str, key: str) -> Any:
    if not isinstance(holder, list):
        return part
    if part not in map(str, range(len(holder))):
        raise InputError(f"{key}: this list has {len(holder)} items, numbered from 0")
    return int(part)


def _value(text: str, key: str) -> Any:
    """Lists, mappings, quoted text, numbers, booleans and null are YAML. Anything else is text as it is."""
    if text[:1] in ("[", "{", '"', "'"):
        return parse_yaml(text, key)
    if text == "None":  # As a sweep's agent writes null.
        return None
    is_plain = all(character.isalnum() or character in "._+-" for character in text) and text.strip("-.")
    return parse_yaml(text, key) if is_plain else text
