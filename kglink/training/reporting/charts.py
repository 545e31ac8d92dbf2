"""The geometry of the report's line charts: from steps and values to places in an SVG picture."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 52, 335, 10, 170  # of the plot, in a picture of 360 by 195
MAX_LINES, MAX_POINTS = 10, 300

Curve = Sequence[tuple[float, float]]


class Line(NamedTuple):
    name: str
    places: list[tuple[float, float]]
    last: float


class Chart(NamedTuple):
    """Ticks are (place, value). `left_out` counts the curves that would have made the chart unreadable."""

    lines: list[Line]
    x_ticks: list[tuple[float, float]]
    y_ticks: list[tuple[float, float]]
    left_out: int


def line_chart(curves: Mapping[str, Curve]) -> Chart:
    """Lay out named curves of (step, value), each with at least one point."""
    # A rare relation is absent from many steps, so the longest curves are those of the commonest.
    names = sorted(curves, key=lambda name: -len(curves[name]))[:MAX_LINES]
    shown = {name: _thinned(np.array(curves[name], float)) for name in curves if name in names}
    steps, values = np.concatenate(list(shown.values())).T
    x_ticks = _ticks(0, max(steps.max(), 4))
    y_ticks = _ticks(values.min(), values.max())

    def across(steps: np.ndarray) -> list[float]:
        return np.interp(steps, x_ticks[[0, -1]], [LEFT, RIGHT]).round(1).tolist()

    def up(values: np.ndarray) -> list[float]:
        return np.interp(values, y_ticks[[0, -1]], [BOTTOM, TOP]).round(1).tolist()

    lines = [
        Line(name, list(zip(across(curve[:, 0]), up(curve[:, 1]), strict=True)), curves[name][-1][1])
        for name, curve in shown.items()
    ]
    x_marks = list(zip(across(x_ticks), x_ticks.tolist(), strict=True))
    y_marks = list(zip(up(y_ticks), y_ticks.tolist(), strict=True))
    return Chart(lines, x_marks, y_marks, left_out=len(curves) - len(shown))


def _thinned(curve: np.ndarray) -> np.ndarray:
    """[n, 2] -> the means of at most `MAX_POINTS` stretches, which bounds the size of the page."""
    return np.array([part.mean(axis=0) for part in np.array_split(curve, min(len(curve), MAX_POINTS))])


def _ticks(low: float, high: float) -> np.ndarray:
    """About five round numbers that span `low` to `high`."""
    if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-12):
        low, high = min(low, 0), max(high, 0) if low else 1
    rough = (high - low) / 5
    unit = 10 ** math.floor(math.log10(rough))
    gap = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= rough)
    return gap * np.arange(math.floor(low / gap), math.ceil(high / gap) + 1)
