"""What `auto` adds to a config, and the config's text with the reason above each addition."""

import copy
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kglink.config import Config
from kglink.errors import visible
from kglink.support.yaml_reader import dump_yaml

Keys = tuple[str | int, ...]
# Elsewhere `null` leaves a setting open. Here it says "none".
NULL_IS_A_VALUE = {("train", "rerank"), ("train", "eval_sample"), ("train", "patience")}
WIDTH = 110


class Choice(NamedTuple):
    """A `value` for the setting that these `keys` lead to. A dotted path would not do for all names."""

    keys: Keys
    value: Any
    reason: str = ""


def choice(path: str, value: Any, reason: str = "") -> Choice:
    return Choice(tuple(path.split(".")), value, reason)


def from_json(rows: Iterable[Sequence[Any]]) -> list[Choice]:
    return [Choice(tuple(keys), value, reason) for keys, value, reason in rows]


def is_open(config: Config, path: str) -> bool:
    return _add(_values(config), choice(path, None))


def applied(config: Config, choices: Iterable[Choice]) -> tuple[Config, list[Choice]]:
    """The config with those of the choices that it leaves open, and these. Of two, the later one counts."""
    values = _values(config)
    taken = [own for own in {own.keys: own for own in choices}.values() if _add(values, own)]
    return Config.parse(values), taken


def commented(values: Mapping[str, Any], choices: Iterable[Choice], header: Sequence[str]) -> str:
    reasons = {own.keys: own.reason for own in choices if own.reason}
    lines = [f"# {visible(line, keep='')}".rstrip() for line in header]
    return "\n".join([*lines, *_lines(values, (), reasons), ""])


def _values(config: Config) -> dict[str, Any]:
    return config.model_dump(exclude_unset=True, warnings=False)


def _add(values: dict[str, Any], new: Choice) -> bool:
    holder: Any = values
    for depth, key in enumerate(new.keys, 1):
        if isinstance(holder, list):
            holder = holder[key]  # type: ignore[index]
            continue
        if not isinstance(holder, dict):  # Such as `split: none`.
            return False
        is_blank = key not in holder or (
            holder[key] in (None, []) and new.keys[:depth] not in NULL_IS_A_VALUE
        )
        if is_blank:
            holder[key] = copy.deepcopy(new.value) if depth == len(new.keys) else {}
        holder = holder[key]
    return is_blank


def _lines(values: Mapping[str, Any], above: Keys, reasons: Mapping[Keys, str]) -> list[str]:
    """A reason for something within a list stands above that list."""
    lines = []
    for key, value in values.items():
        keys = (*above, key)
        within = {own: reason for own, reason in reasons.items() if own[: len(keys)] == keys}
        is_section = isinstance(value, dict) and value and within.keys() - {keys}
        for reason in dict.fromkeys(r for own, r in within.items() if own == keys or not is_section):
            lines += [f"# {line}" for line in textwrap.wrap(visible(reason, keep=""), WIDTH - 2 * len(keys))]
        if is_section:
            lines += dump_yaml({key: {}}).removesuffix(" {}\n").split("\n")
            lines += [f"  {line}" for line in _lines(value, keys, within)]
        else:
            lines += dump_yaml({key: value}).removesuffix("\n").split("\n")
    return lines
