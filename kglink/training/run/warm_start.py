"""Starting from the weights of another model, whose graph may have had other entities and relations."""

import copy
import os
import re
from pathlib import Path

import torch
from torch import nn

from kglink.data.adjacency import SIDES
from kglink.distributed.world import World
from kglink.errors import InputError, under
from kglink.model.encoders.base import Encoder
from kglink.model.encoders.features.features import fitted_by_first_release
from kglink.model.link_model import LinkModel
from kglink.model.saving import load_model, read_config, unfrozen
from kglink.model.scorer import Scorer
from kglink.model.sharded_table import Table
from kglink.model.specs import spec_of
from kglink.prediction.pretrained import find_model
from kglink.schema import Schema
from kglink.support.console import note, warn
from kglink.support.files import read_json, write_json


class WarmStart:
    """Matches a fitted `model` with a saved one: encoders by type and name, scorers by pair and place."""

    def __init__(self, model: LinkModel, source: str | os.PathLike[str], world: World) -> None:
        self.model, self.source = model, source
        with under("train.warm_start", leading=True):
            folder = find_model(source, {})
            config = read_config(folder)
            if config["dim"] != model.dim:
                raise InputError(f"{source} has dim {config['dim']}, and this model has {model.dim}")
            self.old = load_model(LinkModel, folder, config, _own_classes(model), world)
        self.encoders: dict[str, tuple[str, Encoder, Encoder]] = {}
        for key, group in model.sharing().items():
            for type, encoder in group:
                old = self.old.encoders.get(type, {}).get(encoder.name)
                if old is not None and _are_alike(encoder, old):
                    self.encoders.setdefault(key, (type, group[0][1], old))
        self.scorers: dict[str, tuple[str, Scorer, Scorer]] = {
            f"pairs.{pair}.scorers.{number}": (pair, new, old)
            for pair, scorers in model.scorers.items()
            for number, (new, old) in enumerate(zip(scorers, self.old.scorers.get(pair, []), strict=False))
            if _class_of(new.decoder) == _class_of(old.decoder)
        }
        if not self.encoders:
            raise InputError(f"train.warm_start: {source} has none of this model's entity types and encoders")

    def keep_fitted(self, path: Path) -> None:
        """Copied weights suit the scales and categories that they were trained with. Call it before `build`.

        `path` keeps those for a resume, which must not depend on the other model.
        """
        fitted = {key: old.fitted for key, (*_, old) in self.encoders.items() if not old.abilities.by_id}
        _set_fitted(self.model, fitted)
        if self.old.world.is_main:
            write_json(path, fitted)

    @torch.no_grad()
    def copy_weights(self) -> None:
        """Collective. Says what was copied."""
        lines = dict.fromkeys(self.model.components(), "starts afresh")
        for key, (type, new, old) in self.encoders.items():
            if (table := new.abilities.table) and (old_table := old.abilities.table):
                if new.abilities.by_id:
                    copied = self._copy_entities(type, table, old_table)
                    lines[key] = f"copied {copied:,} of {table.count:,} entities"
                    continue
                if table.count != old_table.count:
                    continue
                table.rows.local.copy_(old_table.rows.local)
            lines[key] = _copy_module(new, old, self._old_labels() if new.abilities.reads_links else None)
        for key, (pair, scorer, old_scorer) in self.scorers.items():
            names, old_names = (model.schema.pairs[pair].relations for model in (self.model, self.old))
            places = {name: number for number, name in enumerate(old_names)}
            rows = {number: places[name] for number, name in enumerate(names) if name in places}
            inverses = {new + len(names): old + len(old_names) for new, old in rows.items()}
            lines[key] = _copy_module(scorer.decoder, old_scorer.decoder, rows | inverses)
            if scorer.log_sharpness is not None and old_scorer.log_sharpness is not None:
                scorer.log_sharpness.copy_(old_scorer.log_sharpness)
            lines[key] += f", for {len(rows):,} of {len(names):,} relations"
        note("\n  ".join([f"warm start from {self.source}:", *(f"{k}: {line}" for k, line in lines.items())]))

    def _old_labels(self) -> dict[int, int]:
        """For each relation and direction of the links that both models know, its number in the old one."""
        new, old = (_labels(model.schema) for model in (self.model, self.old))
        return {number: old[meaning] for meaning, number in new.items() if meaning in old}

    def _copy_entities(self, type: str, new: Table, old: Table) -> int:
        world, old_ids = self.model.world, self.old.graph.entities[type].ids[: old.count]
        numbers = torch.from_numpy(self.model.graph.entities[type].find(old_ids)).to(world.device)
        for start, rows in old.rows.blocks():
            targets = numbers[start : start + len(rows)]
            own = (targets >= 0) & (targets % world.size == world.rank)
            new.rows.local[targets[own] // world.size] = rows[own]
        return int((numbers >= 0).sum())


def restore_fitted(model: LinkModel, path: Path) -> None:
    """Before a resume builds the model: take up what its warm start kept, if it had one."""
    if path.exists():
        _set_fitted(model, read_json(path))


def keep_released_fit(model: LinkModel, path: Path, world: World) -> None:
    """A run of the first release goes on with the features that it had. `path` keeps those that differ."""
    kept = {}
    for key, group in model.sharing().items():
        leader, entities = group[0][1], [e.aliased(model.graph.entities[type]) for type, e in group]
        if (fitted := fitted_by_first_release(leader, entities)) != leader.fitted:
            kept[key] = fitted
    if kept:
        warn("this run began with an earlier kglink, and goes on reading its dates as categories.")
        _set_fitted(model, kept)
        if world.is_main:
            write_json(path, kept | (read_json(path) if path.exists() else {}))


def _set_fitted(model: LinkModel, fitted: dict[str, dict]) -> None:
    groups = model.sharing()
    for key, values in fitted.items():
        groups[key][0][1].fitted = values
    model.use(model.graph)  # Inputs that were prepared by the other values are dropped.


def _own_classes(model: LinkModel) -> list[object]:
    """What the saved model may need as `custom`: a class, or an instance if its arguments are not saved."""
    parts = [encoder for _, encoder in model.each_encoder()] + [s.decoder for _, s in model.each_scorer()]
    return [copy.deepcopy(part) if "unsaved" in spec_of(part) else type(part) for part in parts]


def _are_alike(new: Encoder, old: Encoder) -> bool:
    """Whether the weights of `old` mean the same in `new`."""
    if _class_of(new) != _class_of(old):
        return False
    if new.abilities.by_id:
        return True
    if type(new).save_files is not Encoder.save_files and new.abilities.backbone is None:
        return False  # Its weights may go with a vocabulary in those files, which has been fitted anew.
    spec, old_spec = spec_of(new), spec_of(old)
    if old.fitted and new.abilities.backbone is None:
        return new.columns == old.columns and spec | {"share": None} == old_spec | {"share": None}
    return all(spec.get(key) == old_spec.get(key) for key in new.weight_arguments if key != "dropout")


def _labels(schema: Schema) -> dict[tuple[str, str, str], int]:
    """Each pair, side and relation with its label, as `Adjacency` numbers them."""
    meanings = [(p.name, side, name) for p in schema.pairs.values() for side in SIDES for name in p.relations]
    return {meaning: number for number, meaning in enumerate(meanings)}


def _class_of(part: nn.Module) -> str:
    return type(part).__name__


def _copy_module(new: nn.Module, old: nn.Module, relations: dict[int, int] | None = None) -> str:
    """Copy what agrees in name and shape. `relations` has the old row for each row of relation weights."""
    saved, copied = old.state_dict(), 0
    # A checkpoint leaves frozen parameters out, so a resume could not bring copies of them back.
    weights = unfrozen(new.state_dict(keep_vars=True))
    for name, weight in weights.items():
        if name not in saved:
            continue
        # A layer's weights are named `stack.N.` and then as in the layer.
        if relations is not None and re.match(r"(stack\.\d+\.)?relation", name):
            if saved[name].shape[1:] == weight.shape[1:]:
                weight[list(relations)] = saved[name][list(relations.values())]
                copied += 1
        elif saved[name].shape == weight.shape:
            weight.copy_(saved[name])
            copied += 1
    return "copied" if copied == len(weights) else f"copied {copied} of {len(weights)} tensors"
