"""The folder of the served model: loading from it, and noticing that it holds a new one."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kglink.errors import InputError
from kglink.model.integrity import CONFIG, check_inside, model_files
from kglink.model.saving import read_config
from kglink.prediction.answers import Wanted, answer
from kglink.prediction.predictor import LinkPredictor
from kglink.prediction.pretrained import find_model
from kglink.prediction.requests import reading
from kglink.support.console import note
from kglink.support.files import cache_root, current_folder, writing
from kglink.training.run.folder import run_of

LINKS = "added_links.jsonl"


@dataclass
class ModelSource:
    """`name` is as `from_pretrained` takes it. With `index`, a model that has none gets one in memory."""

    name: str
    custom: Sequence[Any] = ()
    index: bool = False

    def __post_init__(self) -> None:
        self.is_local = current_folder(Path(self.name)).exists()
        self._folder = find_model(self.name, {})

    @property
    def folder(self) -> Path:
        return find_model(self.name, {}) if self.is_local else self._folder

    @property
    def links_file(self) -> Path | None:
        """A run's is beside its model, so that `--overwrite` spares it."""
        if not self.is_local:
            return None
        given = Path(self.name)
        return (run_of(given.absolute()) or given) / LINKS

    def stamp(self) -> tuple[int, ...] | None:
        """It changes with every save, whose last file is the config. None while there is no model."""
        try:
            status = (self.folder / CONFIG).stat()
        except (OSError, InputError):
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size

    def load(self) -> LinkPredictor:
        """A model maps its graph's files, which a save replaces. So it maps a copy, which is then deleted."""
        folder = self.folder
        read_config(folder)
        check_inside(folder, folder / CONFIG)
        with writing(cache_root()):
            cache_root().mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache_root(), prefix="serving-") as copy:
            for path in [folder / CONFIG, *filter(Path.exists, model_files(folder))]:
                with writing(target := Path(copy, path.relative_to(folder))):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, target)
            try:
                model = LinkPredictor.from_pretrained(copy, custom=self.custom)
            except InputError as error:
                raise InputError(str(error).replace(copy, os.fspath(folder))) from error
            model.graph.map_all_files()
        for entities in model.graph.entities.values():
            entities.keep_directory()
        with model.catalogue() as catalogue:
            if self.index and not catalogue.built_indexes:
                note("building an index, as the model has none. `kglink index` saves one with it.")
                model.build_index()
        return model

    def warm_up(self, model: LinkPredictor) -> None:
        """A pair's first answer compiles loops and builds indexes, for which no request should wait."""
        with model.catalogue() as catalogue:
            for pair in model.schema.pairs.values():
                for side in pair.trained_sides:
                    first = next(reading.every_query(model.schema, pair, pair.relations[0], side))
                    list(answer(catalogue, [next(first.chunks(1))], Wanted(index=self.index)))
