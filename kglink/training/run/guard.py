"""Comparing a resume with the run that it continues, so that each change is applied or is named."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

import yaml
from torch.optim.lr_scheduler import LRScheduler

from kglink.distributed.sharded import load_tensors
from kglink.distributed.world import World
from kglink.errors import InputError, KglinkError
from kglink.evaluation.metrics import Metric
from kglink.model.fsdp import gathered
from kglink.prediction.predictor import LinkPredictor
from kglink.support.console import warn
from kglink.training.arguments import TrainingArguments
from kglink.training.callbacks import Callback
from kglink.training.optimizer import Optimizers
from kglink.training.run import identity
from kglink.training.run.identity import DATA, arguments_of, flat, plain
from kglink.training.setup import resolved_config

# A setting must stay the same unless it is listed here, so a new one is safe until someone thinks about it.
# These change what the steps that are left compute, or which of them is kept.
UPDATES = {"learning_rate", "warmup", "decay", "weight_decay", "clip", "eval_every", "eval_epochs"}
# These say when to stop, and how the work is divided, rounded and logged.
INCIDENTAL = {"epochs", "max_steps", "patience", "divide", "accumulation", "workers", "precision"}
INCIDENTAL |= {"log_every", "checkpoint_every", "report_to"}
SPEED_ONLY = (".chunk_tokens", ".gradient_checkpointing")
# These are fitted after the last step, and `results.py` does that again when one changes.
REFITTED = {"mix", "rerank"}

MOST_NAMED, FROZEN_TOLERANCE = 6, 1e-6
NOT_SET = "not set"
RESTORE = "Restore the model that it began with"
START_AGAIN = "choose another `output`, or replace that run with --overwrite."


class Guard:
    """Each check adds to the `record` for the next checkpoint, and compares with the `saved` one, if any.

    A record's `identity` has the data and the fixed settings, where a missing key stands for its default.
    Its `settings` have the rest, where a missing key is one that an earlier kglink did not record.
    """

    def __init__(
        self,
        model: LinkPredictor,
        args: TrainingArguments,
        world: World,
        saved: Mapping[str, Any] | None,
        is_over: bool,
    ) -> None:
        self.model, self.args, self.world, self.saved, self.is_over = model, args, world, saved, is_over
        self.record: dict[str, dict[str, Any]] = {"identity": {}, "settings": {}}
        self.before: dict[str, Any] = (saved.get("settings") or self._read_config()) if saved else {}
        self._unused: list[str] = []

    def check_settings(self, metrics: Sequence[Metric], callbacks: Sequence[Callback]) -> None:
        """Once the model is fitted. Collective."""
        config = resolved_config(self.model, self.args, None)
        train, incidental = config.pop("train"), {"wandb": config.pop("wandb")}
        del config["output"]
        updates = {"train": {key: train.pop(key) for key in sorted(UPDATES)}}
        incidental["train"] = {key: train.pop(key) for key in sorted(INCIDENTAL)}
        incidental["callbacks"] = [type(callback).__name__ for callback in callbacks]
        fixed = {"train.warm_start": train.pop("warm_start")} | identity.reading_of(self.model)
        for metric in metrics:
            if self.args.monitor == metric.key or self.args.monitor.endswith(f".{metric.key}"):
                direction = {"higher_is_better": bool(metric.higher_is_better)}
                fixed["the metric of train.monitor"] = arguments_of(metric) | direction

        config["train"] = {key: value for key, value in train.items() if key not in REFITTED}
        settings = {key: value for key, value in flat(config) if not key.endswith(SPEED_ONLY)}
        self._check_identity(identity.data_of(self.model) | settings, self._check_weight_files(settings))
        self._check_fixed(fixed | identity.configs_of(self.model))
        self._check_updates(dict(flat(updates)))
        self._unused = self._changed(dict(flat(incidental)))

    def check_pretrained(self) -> None:
        """Once the model has weights: the files that it came from may have been replaced. Collective."""
        model, world, changed = self.model, self.world, []
        for key, weights in identity.frozen_weights(model).items():
            whole = (w for name in weights for w in gathered({name: weights[name]}, world).values())
            what = f"the frozen weights of {key}"
            now = self.record["settings"][what] = world.gather_objects(identity.sketch(whole))[0]
            if before := self.before.get(what) or self._sketch_saved_model(list(weights)):
                changed += [what] if abs(now[0] - before[0]) > FROZEN_TOLERANCE * before[1] else []
        tokens = {f"the tokens of {key}": value for key, value in identity.tokens_of(model).items()}
        if changed := changed + self._changed(tokens):
            self._refuse([f"{what} have changed" for what in changed], RESTORE)

    def check_own(self, optimizers: Optimizers, scheduler: LRScheduler | None) -> None:
        """A user's optimiser and scheduler. The class of the optimiser is checked when its state loads."""
        self._check_fixed({"scheduler": type(scheduler).__name__ if scheduler else None})
        groups = [plain(group) for group in optimizers.first_groups] if optimizers.is_own else []
        own = {
            "optimizer": dict(enumerate(groups)),
            "scheduler": arguments_of(scheduler) if scheduler else {},
        }
        self._check_updates(dict(flat(own)))

    def warn_of_unused(self) -> None:
        """When nothing was refused."""
        if self._unused and self.is_over:
            warn(f"{'; '.join(self._name(self._unused))}. That has no effect, as the run has no step left.")

    def _check_weight_files(self, settings: dict[str, Any]) -> list[str]:
        """Returns the keys of the pretrained models whose files are the same. Those may have moved."""
        world, same = self.world, []
        found = world.gather_objects(identity.weight_files_of(self.model) if world.is_main else {})[0]
        for key, checksums in found.items():
            if self._changed({(what := f"the weight files of {key}"): checksums}):
                self._refuse([f"{what} have changed, in {settings[key]}"], RESTORE)
            same += [key] if what in self.before else []
        return same

    def _check_identity(self, now: dict[str, Any], same: list[str]) -> None:
        self.record["identity"] = now = json.loads(json.dumps(now))
        if self.saved is None:
            return
        saved, now = self._comparable(self.saved["identity"]), self._comparable(now)
        harmless = {key: now[key] for key in identity.unread_columns(self.model) if key in now}
        assumed = identity.defaults_of(self.model) | harmless | saved | {key: now[key] for key in same}
        absent = object()
        changed = [key for key in saved | now if assumed.get(key, absent) != now.get(key, absent)]
        # A hash says nothing, and the settings that follow from the data change with it, so name the data.
        if data := [key.removeprefix(DATA) for key in changed if _is_data(key)]:
            listed = ", ".join(data[:MOST_NAMED]) + (", ..." if len(data) > MOST_NAMED else "")
            self._refuse([f"the data has changed ({listed})"])
        named = [_difference(key, assumed if key in now else saved, now) for key in changed]
        if named := [text for text in named if not text.endswith(f"was {NOT_SET} and is now {NOT_SET}")]:
            self._refuse(named)

    def _comparable(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """No more negatives are drawn than a type has entities, so all larger numbers mean the same."""
        values = dict(values)
        for type, count in self.model.schema.entities.items():
            if (key := f"train.negatives.uniform.{type}") in values:
                values[key] = min(values[key], count)
        return values

    def _check_fixed(self, now: dict[str, Any]) -> None:
        if changed := self._changed(now):
            self._refuse(self._name(changed))

    def _check_updates(self, now: dict[str, Any]) -> None:
        if (changed := self._changed(now)) and self.is_over:
            limit = "train.epochs" if self.args.max_steps is None else "train.max_steps"
            raise InputError(
                f"{self.args.output} holds a run with no step left, so it cannot apply a change: "
                f"{'; '.join(self._name(changed))}. To apply it to further steps, raise {limit}. "
                f"To apply it from the start, {START_AGAIN}"
            )

    def _changed(self, now: dict[str, Any]) -> list[str]:
        self.record["settings"] |= now
        return [key for key, value in now.items() if self.before.get(key, value) != value]

    def _name(self, changed: list[str]) -> list[str]:
        return [_difference(key, self.before, self.record["settings"]) for key in changed]

    def _refuse(self, differences: list[str], remedy: str = "Undo the change") -> NoReturn:
        raise InputError(
            f"{self.args.output} holds a run that cannot be resumed: {'; '.join(differences[:MOST_NAMED])}. "
            f"{remedy}, {START_AGAIN}"
        )

    def _read_config(self) -> dict[str, Any]:
        """A checkpoint of the first release has no `settings`, but its run's config has most of them."""
        with suppress(OSError, ValueError, yaml.YAMLError):
            config = yaml.safe_load((self.args.output / "config.yaml").read_text("utf-8"))
            return {key: value for key, value in flat(config) if key.startswith(("train.", "wandb."))}
        return {}

    def _sketch_saved_model(self, names: list[str]) -> list[float] | None:
        """Nor has it a sketch of the frozen weights. If the run has saved a model, that has them."""
        if self.saved and "settings" not in self.saved:
            with suppress(KglinkError, KeyError):
                weights = load_tensors(self.args.output / "model" / "model.safetensors")
                return identity.sketch(weights[name] for name in names)
        return None


def _is_data(key: str) -> bool:
    return key.startswith(DATA) and not re.fullmatch(rf"{DATA}pairs\.[^.]+\.(weight|predict)", key)


def _difference(key: str, before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    return f"{key.removeprefix(DATA)} was {_shown(key, before)} and is now {_shown(key, now)}"


def _shown(key: str, values: Mapping[str, Any]) -> str:
    """The value of a key, which may be a whole section on one side."""
    if values.get(key) is not None:
        return repr(values[key])
    inner = {name.removeprefix(f"{key}."): v for name, v in values.items() if name.startswith(f"{key}.")}
    return repr(inner) if inner else NOT_SET
