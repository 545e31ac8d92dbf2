from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from kglink.errors import InputError


@pytest.fixture
def kept(graph_of, spelled):
    """The numbers of the rows whose `cells` meet a condition, and the graph's warnings."""

    def kept(cells, condition):
        rows = list(range(len(cells)))
        table = pa.table({"head": rows, "relation": ["r"] * len(rows), "tail": ["t"] * len(rows), "x": cells})
        graph = graph_of(train=table, where={"x": condition})
        return sorted(int(head) for head, _, _ in spelled(graph)), "\n".join(graph.report()["warnings"])

    return kept


@pytest.mark.parametrize(
    ("cells", "condition", "rows"),
    [
        (["4.0", "4.50", "3", "5", "40", "4.000000000000000000e+00"], [4, 4.5, 5.0], [0, 1, 3, 5]),
        (["4,0", "4,5", "3,5"], [4, 4.5], [0, 1]),
        ([4.0, 4.5, 3.0, 1e30], [4, "4.50"], [0, 1]),
        (pa.array([4.1, 4.2], pa.float32()), 4.1, [0]),
        ([Decimal("4.00"), Decimal("4.25")], 4, [0]),
        (["007", "7", "7.0", "x7"], 7, [1, 2]),
        (["007", "7"], "007", [0]),
        (["1.1", "1.10"], "1.10", [1]),
        ([str(2**53), str(2**53 + 1)], 2**53 + 1, [1]),
        (["True", "FALSE", "true", "TRUE"], True, [0, 2, 3]),
        (["3.5", "4.0", "10", "4"], {"min": 4}, [1, 2, 3]),
        ([3, 4, 5, 6], {"min": 4, "max": 5}, [1, 2]),
        (["1.299,50 €", "1.100", "950"], {"min": 1000}, [0, 1]),
        (["$1,299.50", "-3", "1,100"], {"max": 1200}, [1, 2]),
        (
            ["2019-12-31", "2020-12-31T23:59:00", "2021-01-01"],
            {"min": "2020-01-01", "max": "2020-12-31"},
            [1],
        ),
        (["01/02/2020", "13/01/2020"], {"min": date(2020, 2, 1)}, [0]),
        (["01/02/2020", "02/13/2020"], {"min": "Feb 1, 2020"}, [1]),
        ([datetime(2020, 1, 1, 8), datetime(2020, 1, 1, 9)], {"max": "2020-01-01 08:30"}, [0]),
    ],
)
def test_the_rows_that_are_kept(kept, cells, condition, rows):
    assert kept(cells, condition) == (rows, "")


def test_what_matches_nothing_is_reported(kept):
    rows, warnings = kept(["drama", "war"], ["drama", "wars"])
    assert rows == [0] and "No 'x' is 'wars'. Did you mean 'war'?" in warnings
    rows, warnings = kept(["5", "", "NA"], {"min": 4})
    assert rows == [0] and "2 row(s)" in warnings


@pytest.mark.parametrize(
    ("cells", "condition", "message"),
    [
        (["5", "good"], {"min": 4}, "row 2: 'good' in column 'x' is not a number"),
        (["2020-01-01"], {"min": 2019}, "row 1: '2020-01-01' in column 'x' is not a number"),
        (["1577836800"], {"min": "2019-01-01"}, "is not a date"),
        (["01/02/2020"], {"min": "2019-01-01"}, "its day or its month first"),
        (["1,250", "950"], {"min": 1000}, "may be 1250 or 1.25"),
        (["5"], {"min": 6}, "no row of .* matches"),
        (["5"], {"min": 6, "max": 5}, "where.x: `min` is above `max`"),
        (["5"], {"min": "high"}, "where.x.min: 'high' is not a number"),
        (["5"], {"minimum": 4}, "where.x.minimum: unknown key"),
        (["5"], {}, "give `min`, `max` or both"),
    ],
)
def test_what_cannot_be_compared_is_named(kept, cells, condition, message):
    with pytest.raises(InputError, match=message):
        kept(cells, condition)


def test_a_range_selects_entities_and_leaves_their_column_to_encoders(graph_of):
    table = pa.table(
        {"id": [*"abcd"], "kind": ["film"] * 3 + ["book"], "year": ["1990", "2001", "2002", "old"]}
    )
    entity = {"file": table, "where": {"year": {"min": 2000}, "kind": "film"}}
    films = graph_of(entity, train=[("b", "r", "c")]).entities["entity"]
    assert (films.ids.to_pylist(), films.columns) == (["b", "c"], ["year"])


def test_a_column_that_no_table_has_is_an_error(graph_of):
    with pytest.raises(InputError, match="no column 'label'"):
        graph_of(train=[("a", "r", "b")], test=[("b", "r", "a")], where={"label": 1})
