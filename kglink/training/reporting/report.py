"""`report.html`: a run's curves and tables in one file that needs no account, script or network."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from kglink.support.files import write_text
from kglink.training.reporting import charts, panels

SECTIONS = ("Validation", "Training", "Speed", "Processes")


def write_report(
    output: Path,
    title: str,
    config: dict[str, Any],
    metrics: Mapping[str, Any],
    ranks: np.ndarray,
    worst: panels.Rows,
    rules: panels.Rows = (),
) -> None:
    """Write `output/report.html` from `output/history.jsonl` and the results."""
    page = _template().render(
        title=title,
        facts=metrics.get("train") or {},
        tables=panels.tables(metrics, worst, rules),
        histogram=panels.rank_histogram(ranks).rows,
        sections=_sections(output / "history.jsonl"),
        plot=charts,
        config=yaml.safe_dump(config, sort_keys=False, allow_unicode=True),
    )
    write_text(output / "report.html", page)


@cache
def _template() -> Template:
    """Compiling it takes longer than a small trial's steps."""
    loader = PackageLoader("kglink.training.reporting", ".")
    # Names come from users' files. With `autoescape` none of them can become markup.
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters["shown"] = _shown
    return templates.get_template("report.html.jinja")


def _sections(history: Path) -> dict[str, dict[str, charts.Chart]]:
    """The charts of each section, by their titles."""
    curves: dict[tuple[str, str], dict[str, list[tuple[float, float]]]] = defaultdict(dict)
    for record in panels.records(history):
        for point in panels.points(record):
            if math.isfinite(point.value):
                curve = curves[point.section, point.chart].setdefault(point.line, [])
                curve.append((record["step"], point.value))
    sections: dict[str, dict[str, charts.Chart]] = {section: {} for section in SECTIONS}
    for (section, title), lines in curves.items():
        if title != "epoch":
            sections[section][title] = charts.line_chart(lines)
    return sections


def _shown(value: Any) -> str:
    """A number with the digits that matter, and anything else as it is."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "" if value is None else str(value)
