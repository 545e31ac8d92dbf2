"""Columns of times, and splits by them."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pyarrow as pa
import pytest

from kglink.data.graph import Graph
from kglink.data.values.times import read_time, spell_time
from kglink.errors import InputError
from kglink.schema import SPLITS

DAY = (date(2020, 1, 31) - date(1970, 1, 1)).days


def events(times, heads=None):
    """A link for each time, whose tail is its row number."""
    return pa.table({"head": heads or ["h"] * len(times), "tail": range(len(times)), "time": times})


def times_in(graph, pair="links"):
    return [sorted(graph.times(pair, split).tolist()) for split in SPLITS]


@pytest.mark.parametrize(
    "cells, kind, times",
    [
        (["10", "-2.5", "9", "1e3"], "numbers", [-2.5, 9, 10, 1000]),
        (["1,250", "1,5"], "numbers", [1.25, 1.5]),
        (["1700000000123", "1700000000124"], "numbers", [1700000000123, 1700000000124]),
        ([np.float32(0.1), np.float32(2)], "numbers", [float(np.float32(0.1)), 2]),
        (["2020-01-31", "2020-02-01T12:00:00"], "dates", [DAY, DAY + 1.5]),
        (["2020-01-31T06:00:00+06:00", "2020-01-31T06:00:00Z"], "dates", [DAY, DAY + 0.25]),
        (["2020-01-30 18:00-06:00", "2020-01-31 12:00"], "dates", [DAY, DAY + 0.5]),
        (["01/02/2020", "31/01/2020"], "dates", [DAY, DAY + 1]),
        (["02/01/2020", "01/31/2020", "Feb 2, 2020"], "dates", [DAY, DAY + 1, DAY + 2]),
        ([date(2020, 1, 31), date(1969, 12, 31)], "dates", [-1, DAY]),
        ([datetime(2020, 1, 31, 9, tzinfo=timezone(timedelta(hours=9)))], "dates", [DAY]),
    ],
)
def test_numbers_and_dates(graph_of, cells, kind, times):
    graph = graph_of(train=events(cells), time="time")
    assert (graph.schema.pairs["links"].time, times_in(graph)[0]) == (kind, times)


def test_a_moment_has_one_value_however_it_is_given(graph_of):
    moment = datetime(2021, 7, 9, 13, 27, 41, 123456, tzinfo=UTC)
    columns = [[moment], [moment.isoformat()], [moment.isoformat(), "July 30, 2030"]]
    found = {times_in(graph_of(train=events(cells), time=3))[0][0] for cells in columns}
    assert found == {read_time(moment, "dates")}
    assert spell_time(found.pop(), "dates") == "2021-07-09 13:27:41.123456"


def test_any_row_may_tell_the_order_of_day_and_month(graph_of, tiny_chunks):
    tiny_chunks()
    table = events(["01/02/2020"] * 60 + ["31/01/2020"], ["h"] * 60 + ["other"])
    assert times_in(graph_of(train=table, time="time", where={"head": "h"}))[0] == [DAY + 1] * 60


@pytest.mark.parametrize(
    "cells, settings, message",
    [
        (["1", None], {}, "row 2: the time in column 'time' is blank"),
        (["1", "soon"], {}, "row 2: the time 'soon' .* neither a number nor a date"),
        (["2020-01-31", "5"], {}, "is a number, but the other times are dates"),
        (["2020-02-30"], {}, "not a date that exists"),
        (["01/02/2020"], {}, "its day or its month first"),
        (["2020-01-31 10:00 CET"], {}, "names its time zone"),
        (["1,234"], {}, "may be 1234 or 1.234"),
        ([1700000000123456789], {}, "too large to be kept exactly"),
        ([1, 2], {"time": "day"}, "no column 'day'"),
        ([1, 1, 2], {"split": {"valid": 0.3, "test": 0.3}}, "only 2 different time"),
        ([1, 2, 3], {"split": {"valid": 3, "test": 2}}, "`valid` must be before that of `test`"),
        ([1, 2, 3], {"split": {"valid": 100, "test": 200}}, "no link falls in valid.*not counts"),
        ([1, 2, 3], {"split": {"valid": 0.1, "test": 3}}, "two first times, or two shares"),
        ([1, 2, 3], {"split": {"test": "2020-01-31"}}, r"split\.test.*times are numbers"),
        ([1, 2, 3], {"split": {"test": 3, "per": "head"}}, "with `per`, valid and test are shares"),
        ([1, 2, 3], {"split": {"seed": 1}}, "takes no `seed`"),
        ([1, 2, 3], {"split": {"by": "time"}, "time": None}, "needs the pair's `time` column"),
        ([1, 2, 3], {"repeats": True, "time": None}, "repeats: needs `time`"),
    ],
)
def test_bad_times_and_settings(graph_of, cells, settings, message):
    with pytest.raises(InputError, match=message):
        graph_of(train=events(cells), **{"time": "time"} | settings)


def test_shares_never_part_links_of_one_time(graph_of):
    graph = graph_of(
        file=events([5, 1, 1, 1, 2, 2, 3, 3, 3, 4]), time="time", split={"valid": 0.2, "test": 0.2}
    )
    assert times_in(graph) == [[1, 1, 1, 2, 2], [3, 3, 3], [4, 5]]
    assert graph.schema.pairs["links"].cut == "global"
    assert graph.report()["times"]["links"]["spans"]["test"] == {"links": 2, "first": "4", "last": "5"}


def test_a_first_time_belongs_to_its_split(graph_of):
    cells = ["2020-01-30 23:59", "2020-01-31", "2020-01-31 18:00", "2020-02-01"]
    graph = graph_of(
        file=events(cells), time="time", split={"valid": date(2020, 1, 31), "test": "2020-02-01"}
    )
    assert times_in(graph)[1:] == [[DAY, DAY + 0.75], [DAY + 1]]


@pytest.mark.parametrize("is_large", [False, True])
def test_a_cut_for_each_head_is_the_plain_one(graph_of, tiny_chunks, spelled, is_large):
    if is_large:
        tiny_chunks()
    random = np.random.default_rng(0)
    times, heads = random.integers(0, 5, 200).tolist(), [f"h{n}" for n in random.zipf(1.5, 200)]
    graph = graph_of(file=events(times, heads), time="time", split={"valid": 0.1, "test": 0.2, "per": "head"})
    expected = {split: set() for split in SPLITS}
    for head, count in Counter(heads).items():
        own = sorted((times[tail], tail) for tail in range(200) if heads[tail] == head)
        for later, (_, tail) in enumerate(reversed(own)):
            split = "test" if later < count * 2 // 10 else "valid" if later < count * 3 // 10 else "train"
            expected[split].add((head, "links", str(tail)))
    assert {split: spelled(graph, split=split) for split in SPLITS} == expected
    assert graph.schema.pairs["links"].cut == "mixed"


def test_a_link_that_happens_again(graph_of):
    table = pa.table({"head": ["a"] * 5, "tail": list("bbbbc"), "time": [3, 1, 3, 5, 4]})
    once = graph_of(train=table, time="time")
    assert (times_in(once)[0], once.schema.pairs["links"].history) == ([1, 4], "split")
    assert "With `repeats: true`, each time is an event" in str(once.report()["warnings"])
    again = graph_of(file=table, time="time", repeats=True, split={"valid": 4, "test": 5})
    assert (times_in(again), again.schema.pairs["links"].history) == ([[1, 3], [4], [5]], "rolling")
    assert "also in train" not in str(again.report()["warnings"])


def test_both_directions_of_a_symmetric_link_have_its_first_time(graph_of):
    table = pa.table({"head": list("abac"), "tail": list("bacd"), "time": [1, 9, 2, 8]})
    graph = graph_of(file=table, time="time", symmetric=True, split={"valid": 0, "test": 5})
    assert times_in(graph) == [[1, 1, 2], [], [8]]


def test_a_range_on_the_time_column_selects_before_the_split(graph_of):
    cells = [f"2020-02-{day:02} 12:00" for day in range(1, 11)] + [None]
    where = {"time": {"min": "2020-02-03", "max": "2020-02-06"}, "tail": {"max": 8}}
    graph = graph_of(file=events(cells), time="time", where=where, split={"valid": 0.25, "test": 0.25})
    assert times_in(graph) == [[DAY + 3.5, DAY + 4.5], [DAY + 5.5], [DAY + 6.5]]


def test_pairs_share_a_cut_and_no_other_pair_trains_on_its_future():
    def pair(times, **settings):
        return {"head": "a", "tail": "b", "file": events(times), "time": "time", **settings}

    shares = {"valid": 0.2, "test": 0.2}
    pairs = {"early": pair([1, 2, 3, 4, 7], split=shares), "late": pair([5, 6, 8, 9, 10], split=shares)}
    graph = Graph.from_tables({}, pairs | {"side": pair([6, 7, 12], split="none")})
    assert times_in(graph, "early") == [[1, 2, 3, 4], [7], []]
    assert times_in(graph, "late") == [[5, 6], [8], [9, 10]]
    assert (times_in(graph, "side"), graph.later("side")[1].tolist()) == ([[6], [], []], [7, 12])
    with pytest.raises(InputError, match=r"holds numbers and pairs\.side\.time holds dates"):
        Graph.from_tables({}, pairs | {"side": pair(["2020-01-31"], split="none")})
