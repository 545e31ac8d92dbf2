"""Saving a model to a folder or the Hub, and loading it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from inspect import signature
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from huggingface_hub import ModelHubMixin, snapshot_download

from kglink.distributed.world import World
from kglink.errors import InputError, KglinkError
from kglink.model.integrity import CONFIG, model_checksums, reading
from kglink.model.link_model import LinkModel
from kglink.model.saving import load_model, read_config, save_model
from kglink.prediction.card import model_card
from kglink.ranking.catalogue import ModelCatalogue
from kglink.ranking.index.index_files import load_indexes, save_indexes
from kglink.ranking.second_stage.stage import SecondStage
from kglink.ranking.stage_files import compared_columns, load_stages, save_stages
from kglink.support.files import atomic, current_folder, write_json, write_text

OTHER_GRAPHS = "other_graphs"


class Portable(NamedTuple):
    """What takes the place of a model's `records` and `second_stages` on a graph with other entities."""

    records: dict[str, Any]
    second_stages: dict[str, SecondStage]


class Pretrained(LinkModel, ModelHubMixin):
    """A model with its catalogue."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        return object.__new__(cls)  # The mixin's would take the constructor's arguments for a config.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._catalogue: ModelCatalogue | None = None
        self.portable: Portable | None = None

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._catalogue = None
        return super().train(mode)

    @contextmanager
    def catalogue(self) -> Iterator[ModelCatalogue]:
        """The vectors of all entities. They are kept for as long as the model stays in `eval` mode."""
        if not self.is_placed:
            raise KglinkError("the model has no weights yet: train it, or load one with from_pretrained")
        was_training = self.training
        try:
            if was_training:
                self.eval()
            self._catalogue = self._catalogue or ModelCatalogue(self)
            yield self._catalogue
        finally:
            if was_training:
                self.train()

    @contextmanager
    def undoing_additions(self, unless_done: bool = False) -> Iterator[None]:
        """The entities and links that are added within are forgotten afterwards, or only after an error."""
        catalogue, graph, is_kept = self._catalogue, self.graph, False
        try:
            yield
            is_kept = unless_done
        finally:
            if not is_kept and self.graph is not graph:
                self._catalogue = catalogue
                self.use(graph)

    def save_pretrained(self, save_directory: str | os.PathLike[str], **hub_arguments: Any) -> None:
        """Write a folder that stands alone. Several processes must all call this, with one folder."""
        # The mixin's `push_to_hub` passes some, as None.
        if given := [name for name, value in hub_arguments.items() if value]:
            hint = ". To upload, call push_to_hub." if "push_to_hub" in given else ""
            raise InputError(f"a model is saved without {', '.join(given)}{hint}")
        folder = Path(save_directory).resolve()
        if folder.is_file() or (folder.exists() and any(folder.iterdir())):
            read_config(folder)  # Only a model may be replaced.
        with self.catalogue() as catalogue, atomic(folder, is_main=self.world.is_main) as partial:
            if self.world.is_main:
                partial.mkdir(parents=True)
            self.world.barrier()
            compared = compared_columns(self.second_stages, self.schema)
            config = save_model(self, partial, compared) | {"records": self.records}
            config["second_stages"] = list(self.second_stages)
            catalogue.save(partial / "catalogue")
            if catalogue.built_indexes:
                config["indexes"] = save_indexes(catalogue, partial / "catalogue")
            if self.world.is_main:
                save_stages(self.second_stages, self.schema, partial)
            if self.portable:
                records, stages = self.portable
                config[OTHER_GRAPHS] = {"records": records, "second_stages": list(stages)}
                if self.world.is_main:
                    save_stages(stages, self.schema, partial, OTHER_GRAPHS)
            self.world.barrier()
            config["checksums"] = model_checksums(partial, config, self.world)
            if self.world.is_main:
                write_text(partial / "README.md", model_card(config, self.schema))
                write_json(partial / CONFIG, config)
        self.world.barrier()

    @staticmethod
    def saved_records(folder: Path) -> dict[str, Any]:
        return read_config(find_model(folder, {}))["records"]

    def _load_fitted(self, folder: Path, custom: Sequence[Any]) -> None:
        """What a saved model had fitted after training."""
        config = read_config(folder)
        self.records = config["records"]
        self.second_stages = load_stages(config.get("second_stages", ()), self.schema, folder, custom)
        self.portable = None
        if saved := config.get(OTHER_GRAPHS):
            stages = load_stages(saved["second_stages"], self.schema, folder, custom, OTHER_GRAPHS)
            self.portable = Portable(saved["records"], stages)

    def push_to_hub(self, repo_id: str, **arguments: Any) -> str:
        """Upload the model and its card. It holds the graph's ids, texts and triples."""
        if self.world.size > 1:
            raise KglinkError("push_to_hub runs on one process: save the model, then load it and push it")
        return super().push_to_hub(repo_id, **arguments)

    @classmethod
    def from_pretrained(  # type: ignore[override]
        cls,
        name: str | os.PathLike[str],
        *,
        custom: Sequence[Any] = (),
        device: str | torch.device | None = None,
        distributed: bool = False,
        **hub_arguments: Any,
    ) -> Self:
        """Load a run folder, a model folder, or a model on the Hub (with its `revision`, `token` and so on).

        `custom` has the classes, or instances, of the model's own encoders, decoders and evidence. With
        `distributed`, the launched processes share the entities, and all of them must make every call.
        """
        if distributed and device is not None:
            raise InputError("device: cannot go with distributed=True, where each process has its own")
        try:
            signature(snapshot_download).bind(name, **hub_arguments)
        except TypeError as error:
            raise InputError(f"from_pretrained: {error}") from None
        folder = find_model(name, hub_arguments)
        config = read_config(folder)
        if not (distributed or device):
            device = f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_available() else "cpu"
        world = World(device=device) if device else World.launched()
        model = load_model(cls, folder, config, custom, world)
        model._load_fitted(folder, custom)
        with reading(folder / CONFIG):
            model._catalogue = ModelCatalogue(model)
        model._catalogue.load(folder / "catalogue")
        with reading(folder / CONFIG):
            indexes = load_indexes(model._catalogue, folder / "catalogue", config.get("indexes", ()))
        model._catalogue.built_indexes |= indexes
        return model


def find_model(name: str | os.PathLike[str], hub_arguments: dict[str, Any]) -> Path:
    path = current_folder(Path(name))
    if (in_run := current_folder(path / "model")).is_dir():
        return in_run
    if (path / "checkpoints").is_dir():
        raise InputError(f"{path}: this run has no model yet. Repeat its command to finish it.")
    if path.exists():
        return path
    if not isinstance(name, str) or path.is_absolute() or len(path.parts) != 2 or path.parent.exists():
        raise InputError(f"{name}: no such run or model folder")
    try:
        return Path(snapshot_download(name, **hub_arguments))
    except Exception as error:  # The Hub's client has many, of several libraries.
        reason = (str(error).strip() or repr(error)).splitlines()[0]
        message = f"{name}: no such folder, and no such model could be downloaded ({reason})"
        raise InputError(message) from error
