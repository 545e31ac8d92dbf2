"""The optimisers' state in a checkpoint, without pickle, and the same for any number of processes.

dense.safetensors  each dense weight's state as `key/name`, and fp16's scale
N.*.safetensors    Adagrad's sums for table N
own.json           for a user's optimiser: its class, and the state that is no tensor
"""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from kglink.distributed.sharded import load_tensors, save_tensors
from kglink.errors import InputError
from kglink.model.fsdp import gathered, shard_like
from kglink.support.files import read_json, write_json
from kglink.training.optimizer import Optimizers

DENSE, OWN = "dense.safetensors", "own.json"
SKIPPED = ("params", "lr", "initial_lr")


def save_optimizers(optimizers: Optimizers, folder: Path) -> None:
    """Collective."""
    folder.mkdir(exist_ok=True)
    values: dict[str, Any] = {f"squares/{name}": sums for name, sums in optimizers.relation_squares.items()}
    for number, state in optimizers.dense.state_dict()["state"].items():
        values |= {f"{key}/{optimizers.names[number]}": value for key, value in state.items()}
    scaler, world = optimizers.scaler.state_dict() if optimizers.scaler else {}, optimizers.gradients.world
    values["loss_scale/"] = torch.tensor(scaler.get("scale", 1.0))
    values["growth/"] = torch.tensor(scaler.get("_growth_tracker", 0))
    tensors = gathered({key: value for key, value in values.items() if isinstance(value, Tensor)}, world)
    if world.is_main:
        save_tensors(tensors, folder / DENSE)
    if world.is_main and optimizers.is_own:
        plain = {key: value for key, value in values.items() if key not in tensors}
        changes = [  # Some optimisers keep running values in their groups. The rates are the scheduler's.
            {k: v for k, v in group.items() if k not in SKIPPED and repr(v) != repr(first.get(k))}
            for group, first in zip(optimizers.dense.param_groups, optimizers.first_groups, strict=True)
        ]
        try:
            write_json(folder / OWN, {"class": _class_of(optimizers), "state": plain, "groups": changes})
        except TypeError as error:
            raise InputError(f"optimizer: its state must be tensors and JSON values ({error})") from None
    for number, squares in enumerate(optimizers.table_squares.values()):
        squares.save(folder, str(number))


def trained_by_adagrad(folder: Path) -> list[str]:
    return [key.partition("/")[2] for key in load_tensors(folder / DENSE) if key.startswith("squares/")]


def load_optimizers(optimizers: Optimizers, folder: Path) -> None:
    own = read_json(folder / OWN) if (folder / OWN).exists() else {}
    if (was := own.get("class", "kglink's own")) != (now := _class_of(optimizers)):
        raise InputError(
            f"optimizer: was {was} and is now {now}, so {optimizers.args.output} cannot resume. "
            "Give `Trainer` the `optimizer=` that the run began with, or choose another `output`."
        )
    states: dict[Any, dict[str, Any]] = {}
    for full_name, value in (load_tensors(folder / DENSE) | own.get("state", {})).items():
        key, _, name = full_name.partition("/")
        if isinstance(value, Tensor):
            value = shard_like(value, optimizers.gradients.weights.get(name)).clone()
        states.setdefault(name, {})[key] = value
    state = {number: states[name] for number, name in enumerate(optimizers.names) if name in states}
    groups = optimizers.dense.state_dict()["param_groups"]
    for group, changes in zip(groups, own.get("groups", ()), strict=False):
        group.update(changes)
    optimizers.dense.load_state_dict({"state": state, "param_groups": groups})
    for name, squares in optimizers.relation_squares.items():
        squares.copy_(states[name]["squares"])
    for number, table_squares in enumerate(optimizers.table_squares.values()):
        table_squares.load(folder, str(number))
    # A run in another precision has saved a scale of 1, at which fp16 would lose the small gradients.
    if optimizers.scaler and (scale := float(states[""]["loss_scale"])) != 1:
        saved = {"scale": scale, "_growth_tracker": int(states[""].get("growth", 0))}
        optimizers.scaler.load_state_dict(optimizers.scaler.state_dict() | saved)


def _class_of(optimizers: Optimizers) -> str:
    return type(optimizers.dense).__name__ if optimizers.is_own else "kglink's own"
