"""Results for standard output, from the main process only."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from kglink.errors import visible
from kglink.support.console import is_main_process

GROUPS = ("side", "pair", "seen", "relation")


def print_json(value: Any) -> None:
    if is_main_process():
        print(json.dumps(value))


def print_line(line: object) -> None:
    """For a line that a program may read, such as a path. Only a terminal gets its controls spelled out."""
    if is_main_process():
        print(visible(str(line), keep="") if sys.stdout.isatty() else line)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], title: str | None = None) -> None:
    """Numbers are aligned to the right. Text is never read as markup."""
    rows, table = list(rows), Table(title=_cell(title), title_justify="left", box=box.SIMPLE_HEAD)
    for number, column in enumerate(columns):
        is_number = any(isinstance(row[number], int | float) for row in rows)
        table.add_column(_cell(column), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(_cell, row))
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, highlight=False, emoji=False, width=width, quiet=not is_main_process()).print(table)


def print_metrics(split: str, metrics: Mapping[str, Any], groups: Sequence[str] = GROUPS) -> None:
    names = [name for name, value in metrics.items() if isinstance(value, float)] + ["queries"]
    first = [("first stage alone", metrics["first_stage"])] if "first_stage" in metrics else []
    baselines = metrics.get("baselines") or {"popularity": metrics["popularity"]}
    parts = [("all", metrics), *first, *((f"{name} baseline", own) for name, own in baselines.items())]
    for group in groups:
        if len(found := metrics[f"by_{group}"]) > 1:
            label = "{} entities" if group == "seen" else group + " {}"
            parts += [(label.format(name), part) for name, part in found.items()]
    title = split
    if "sampled_from" in metrics:
        title += f": a sample of its {metrics['sampled_from']:,} queries"
    if index := metrics.get("index"):
        title += (
            f", NOT EXACT: through the index, where an answer past its first {index['ranked']} comes last"
        )
    if metrics.get("outside_candidates"):
        title += f", without {metrics['outside_candidates']:,} queries whose answer is not a candidate"
    print_table(["", *names], ([label, *map(part.get, names)] for label, part in parts), title)
    if lists := metrics.get("lists"):
        names = [name for name, value in lists.items() if not isinstance(value, dict)]
        parts = [("all", lists)]
        for group in (group for group in groups if len(lists.get(f"by_{group}", ())) > 1):
            parts += [(f"{group} {name}", part) for name, part in lists[f"by_{group}"].items()]
        rows = ([label, *map(part.get, names)] for label, part in parts)
        print_table(["", *names], rows, f"{split}: a list for each distinct query")
    if assigned := metrics.get("assignment"):
        names = ["precision", "recall", "f1", "threshold", "matches"]
        rows = ([f"pair {name}", *map(part.get, names)] for name, part in assigned.items())
        print_table(["", *names], rows, f"{split}: one partner for each entity")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.4f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    text = "" if value is None else str(value)
    encoding = sys.stdout.encoding or "utf-8"
    text = "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
    return text.encode(encoding, "backslashreplace").decode(encoding)
