import math
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pytest

from kglink.data.values import cells


@pytest.mark.parametrize(
    ("cell", "decimal", "expected"),
    [
        (" 12 ", ".", 12),
        ("-.5", ".", -0.5),
        ("1e3", ".", 1000),
        ("$1,299.50", ".", 1299.5),
        ("-$5", ".", -5),
        ("($5.25)", ".", -5.25),
        ("USD 3", ".", 3),
        ("₹12,34,567", ".", 1234567),
        ("1'234.5", ".", 1234.5),
        ("\N{MINUS SIGN}4", ".", -4),
        ("12.5%", ".", 0.125),
        ("1.299,50 €", ",", 1299.5),
        ("1\N{NO-BREAK SPACE}299,5", ",", 1299.5),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        (2.5, ",", 2.5),
        (Decimal("2.5"), ",", 2.5),
        ("1970-01-11", ".", 10),
        (date(1970, 1, 11), ".", 10),
        (datetime(1970, 1, 1, 12), ".", 0.5),
        ("1970-01-01T18:00:00+06:00", ".", 0.5),
    ],
)
def test_numbers(cell, decimal, expected):
    assert cells.number(cell, decimal) == expected


@pytest.mark.parametrize("cell", [None, "", "  ", "NA", "n/a", "null", "NaN", "-", "\\N", math.nan])
def test_missing_numbers(cell):
    assert math.isnan(cells.number(cell))


@pytest.mark.parametrize(
    "cell", ["12 kg", "1,5", "0,123", "1.2.3", "1_000", "$", ".", "e5", "inf", "1e999", math.inf, [1], "5$5"]
)
def test_what_is_not_a_number_is_refused(cell):
    with pytest.raises(ValueError, match="is not a"):
        cells.number(cell)


def test_formatted_numbers_read_back():
    for value in np.random.default_rng(0).lognormal(5, 5, 200).round(2):
        english = f"{value:,.2f}"
        assert cells.number(f"${english}") == value
        assert cells.number(english.translate(str.maketrans(",.", ".,")) + " €", ",") == value


def test_readings_show_which_marks_fit():
    assert cells.readings("1,5") == {",": 1.5}
    assert cells.readings("1,234") == {".": 1234, ",": 1.234}
    assert cells.readings("many") == {}


def test_categories_are_the_same_typed_or_as_text():
    assert [cells.category(cell) for cell in (7, 7.0, " 7", "007")] == ["7", "7", "7", "007"]
    assert cells.category(True) == cells.category("TRUE")
    assert [cells.category(cell) for cell in ("NA", None, math.nan)] == ["NA", "", ""]


@pytest.mark.parametrize("cell", ["a| b||a", ["a", "b", None], '["a", "b"]', "['a', 'b']"])
def test_lists(cell):
    assert cells.categories(cell, "|") == ["a", "b"]


def test_brackets_alone_do_not_make_a_list():
    assert cells.categories("[draft] a|b", "|") == ["[draft] a", "b"]


@pytest.mark.parametrize("cell", ["[0.5, -1]", "[ 0.5 -1. ]", "0.5,-1", "0.5;-1e0", [0.5, -1]])
def test_vectors(cell):
    assert cells.vector(cell).tolist() == [0.5, -1]


def test_a_vector_with_decimal_commas():
    assert cells.vector("0,5; 1,25", ",").tolist() == [0.5, 1.25]


@pytest.mark.parametrize("cell", ["[1, ..., 3]", "1 nan", [1, None], [[1], [2]], [1e300], 3])
def test_what_is_not_a_vector_is_refused(cell):
    with pytest.raises(ValueError, match="is not a list"):
        cells.vector(cell)
