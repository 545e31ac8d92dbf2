"""What must stay the same for a run to be resumed."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kglink.errors import InputError
from kglink.model.link_model import LinkModel
from kglink.model.saving import describe
from kglink.training.arguments import TrainingArguments

# Other settings may change: the length of the run, its learning rates, and how its work is divided or logged.
FIXED = {"seed", "batch_size", "batch_tokens", "order", "negatives", "mining"}  # What a step holds,
FIXED |= {"n3", "l2", "monitor", "eval_sample"}  # and how the model is judged.
SPEED_ONLY = (".chunk_tokens", ".gradient_checkpointing")


def identity_of(model: LinkModel, args: TrainingArguments) -> dict[str, Any]:
    """Dotted keys and their JSON values."""
    settings = describe(model) | {"train": args.model_dump(include=FIXED)}
    values = {f"data: {key}": value for key, value in model.graph.describe().items()} | dict(flat(settings))
    kept = {key: value for key, value in values.items() if not key.endswith(SPEED_ONLY)}
    return json.loads(json.dumps(kept))


def check_same(output: Path, saved: dict[str, Any], now: dict[str, Any]) -> None:
    """A key that the saved run lacks is of a later kglink, or follows from a difference that is named."""
    changed = [key for key in saved if saved[key] != now.get(key)]
    # A hash says nothing, and the settings that follow from the data change with it, so name only the data.
    if data := [key.removeprefix("data: ") for key in changed if not _is_setting(key)]:
        differences = f"the data has changed ({', '.join(data[:6])}{', ...' if len(data) > 6 else ''})"
    else:
        changes = [f"{key} was {saved[key]!r} and is now {now.get(key)!r}" for key in changed[:6]]
        differences = "; ".join(change.removeprefix("data: ") for change in changes)
    if changed:
        raise InputError(
            f"{output} holds a run that cannot be resumed: {differences}. "
            "Choose another `output`, or replace that run with --overwrite."
        )


def _is_setting(key: str) -> bool:
    return not key.startswith("data: ") or bool(re.fullmatch(r"data: pairs\.[^.]+\.(weight|predict)", key))


def flat(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        yield f"the number of {key}", len(value)
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from flat(item, f"{key}.{name}" if key else name)
    else:
        yield key, value
