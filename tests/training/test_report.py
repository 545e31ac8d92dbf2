import json
from html.parser import HTMLParser

import numpy as np
import pytest

from kglink.training.reporting import charts, panels
from kglink.training.reporting.report import write_report
from tests.training.dashboard_data import RANKS, record, results


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.texts += filter(None, [data.strip()])


def write_history(folder, records):
    (folder / "history.jsonl").write_text("".join(json.dumps(line) + "\n" for line in records))


def report(output, *arguments):
    write_report(output, *arguments)
    return Page(output / "report.html")


def test_the_report_has_curves_and_tables_and_loads_nothing(tmp_path):
    write_history(tmp_path, [record(10), record(20, mrr=0.5)])
    page = report(tmp_path, "films", {"output": "runs/films"}, *results())
    charts_shown = {"Loss", "Loss by relation", "MRR", "MRR by side", "Custom", "Waiting", "Padding"}
    assert charts_shown | {"0.400", "0.125", "Alien", "007", "9-16", "output: runs/films"} <= set(page.texts)
    assert "polyline" in page.tags
    assert not page.tags & {"script", "link", "img"}
    assert not page.attributes & {"src", "href"}


def test_names_stay_text(tmp_path):
    name = '"></title></svg><script>alert(1)</script><img src=x> {{ 1 }} é'
    write_history(tmp_path, [record(10, mrr=0.5, relation=name)])
    page = report(tmp_path, name, {name: name}, *results(name, relation=name))
    assert name in page.texts
    assert not page.tags & {"script", "img"}


def test_a_run_without_history_or_evaluation_has_a_report(tmp_path):
    page = report(tmp_path, "bare", {}, {"train": {"steps": 0}}, np.zeros(0), [])
    assert "bare" in page.texts
    assert not page.tags & {"svg", "table"}


def test_a_cut_line_and_a_non_finite_loss_are_passed_over(tmp_path):
    (tmp_path / "history.jsonl").write_text(
        '{"step": 1, "loss": 2.5}\n{"step": 2, "loss": NaN}\n{"step": 3, "l'
    )
    assert "2.5" in report(tmp_path, "cut", {}, *results()).texts


def test_the_histogram_counts_each_rank_once():
    assert panels.rank_histogram(RANKS).rows == [["1", 2], ["2", 2], ["3-4", 2], ["5-8", 0], ["9-16", 1]]


def test_points_lie_where_the_ticks_say():
    chart = charts.line_chart({"a": [(0, 1.0), (50, 0.4), (100, 0.0)]})
    middle = (charts.LEFT + charts.RIGHT) / 2
    height = next(place for place, value in chart.y_ticks if value == pytest.approx(0.4))
    assert chart.lines[0].places == [
        (charts.LEFT, charts.TOP),
        (middle, height),
        (charts.RIGHT, charts.BOTTOM),
    ]


@pytest.mark.parametrize("value", [0.0, -3.0, 1e-20, 2e9])
def test_a_constant_curve_has_an_axis(value):
    ticks = [tick for _, tick in charts.line_chart({"a": [(1, value)]}).y_ticks]
    assert ticks[0] <= value <= ticks[-1]
    assert ticks[0] < ticks[-1]


def test_a_chart_stays_small_however_long_the_run():
    chart = charts.line_chart({f"r{i}": [(step, i) for step in range(1000 + i)] for i in range(12)})
    assert [line.name for line in chart.lines] == [f"r{i}" for i in range(2, 12)]
    assert chart.left_out == 2
    assert {len(line.places) for line in chart.lines} == {charts.MAX_POINTS}
