from datetime import date

import pytest

from kglink.data.values import dates

DAY = (date(2020, 1, 31) - date(1970, 1, 1)).days


@pytest.mark.parametrize(
    ("cell", "part"),
    [
        *((text, 0) for text in ("2020/01/31", "2020.1.31", "31.01.2020", "1/31/2020", "31-01-2020")),
        *((text, 0) for text in ("31-Jan-2020", "January 31st, 2020", "31 JAN 2020", "Jan. 31, 2020")),
        ("1/31/2020 6:00 PM", 0.75),
        ("2020-01-31 12:00:00 UTC", 0.5),
        ("Fri, 31 Jan 2020 18:00:00 +0600", 0.5),
    ],
)
def test_usual_spellings(cell, part):
    assert dates.is_date(cell)
    assert dates.days(cell) == DAY + part


@pytest.mark.parametrize(
    "cell", ["2020", "1.2.3", "1.2.10", "10.0.0.1", "May", "Mayor 5 2020", "1/2", 20200131]
)
def test_what_is_no_date(cell):
    assert not dates.is_date(cell)


def test_other_cells_tell_the_order_of_day_and_month():
    order = dates.day_first(["01/02/2020", None, "13/02/2020"])
    assert dates.days("01/02/2020", order) == dates.days("01.02.2020") == DAY + 1
    assert dates.days("02/01/2020", dates.day_first(["02/13/2020"])) == DAY + 1
    with pytest.raises(ValueError, match="another order"):
        dates.days("02/13/2020", order)


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("01/02/2020", "its day or its month first"),
        ("31-Jan-20", "no century"),
        ("2020-01-31 12:00 CST", "time zone"),
        ("30/02/2020", "not a date that exists"),
        ("2020-31-01", "not a date that exists"),
    ],
)
def test_the_message_says_why_a_date_is_not_read(cell, reason):
    with pytest.raises(ValueError, match=reason):
        dates.days(cell)
