import json

import numpy as np
import pyarrow as pa
import pytest
import torch

from kglink.data.entities import Entities
from kglink.data.ragged import Ragged
from kglink.errors import InputError
from kglink.model.encoders.features import columns as feature_columns
from kglink.model.encoders.features.features import Features


def table(**columns):
    count = len(next(iter(columns.values())))
    rows = pa.table({"id": [f"e{row}" for row in range(count)], **columns})
    return Entities("item", rows, "id", np.ones(count, int), source="items.csv")


def fitted(entities, *args, dim=8, **settings):
    encoder = Features(*args, **settings)
    encoder.fit([entities])
    torch.manual_seed(0)
    encoder.build(dim)
    return encoder


def encode(encoder, entities):
    rows = np.arange(len(entities))
    inputs = {
        name: torch.from_numpy(values.padded(rows)[0] if isinstance(values, Ragged) else values)
        for name, values in encoder.prepare(entities).items()
    }
    return encoder(inputs)


@pytest.fixture
def mixed():
    random = np.random.default_rng(0)
    return table(
        price=[None, *random.lognormal(3, 4, 299)],
        colour=random.choice(["red", "green", "blue", ""], 300),
        tags=["|".join(random.choice(list("abcdefgh"), random.integers(5))) for _ in range(300)],
        image=[*(1000 + 50 * random.normal(size=(299, 24))).tolist(), None],
    )


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5", "NA", ""], "number"),
        (["$1,299", "$950"], "number"),
        ([1, 2, None], "number"),
        (["2020-01-31", "1999-12-01"], "number"),
        (["02139", "94110"], "category"),
        (["NA", "DE", "7", "FR"], "category"),
        ([True, False], "category"),
        (["Paris, France", "Rome, Italy"], "category"),
        (["", None], "category"),
        (["war|drama", "drama"], "multi"),
        (["war, drama", "drama", "war"], "multi"),
        (["3|17", "4|3"], "multi"),
        ([["war"], ["war", "drama"], []], "multi"),
        (["['war']", "['war', 'drama']"], "multi"),
        ([[3], [4, 17]], "multi"),
        ([[0.5, 1], None], "vector"),
        (["[0.5, 1]", "[2, 3]"], "vector"),
        (["0 1 0", "1 1 0"], "vector"),
    ],
)
def test_kinds_are_guessed_and_announced(cells, kind, capsys):
    assert fitted(table(x=cells)).fitted["columns"][0]["kind"] == kind
    assert f"x: {kind}" in capsys.readouterr().err


def test_a_given_kind_overrules_the_guess():
    encoder = fitted(table(zip=["10", "20", "x"], size=["1", "2", "3"]), {"zip": "category", "size": "auto"})
    assert [column["kind"] for column in encoder.fitted["columns"]] == ["category", "number"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "three"], r"items.csv, id 'e2', column 'x': 'three' is not a number.*\{x: category\}"),
        (["1.5", "2.5", "3,5"], r"id 'e2'.*`decimal`"),
        (["950", "1,299"], r"id 'e1'.*may be 1299 or 1.299.*decimal: "),
        (["950", "1.299"], r"id 'e1'.*may be 1.299 or 1299.*decimal: "),
        (["1999-05-01", "1999"], r"id 'e1'.*is not a date"),
        (["1999-05-01", "1999-02-30"], r"id 'e1'.*is not a date that exists"),
        (["0.5 1", "0.5 1 2"], r"id 'e1'.*has 3 numbers"),
        ([1.0, float("inf")], r"id 'e1'.*not a finite number"),
        ([{"a": 1}], r"id 'e0'.*several values"),
    ],
)
def test_a_cell_that_does_not_fit_is_named(cells, message):
    with pytest.raises(InputError, match=message):
        fitted(table(x=cells))


def test_dates_give_the_same_however_they_are_written(capsys):
    iso, written = table(x=["2020-02-01", "2020-01-13", ""]), table(x=["01/02/2020", "13/01/2020", ""])
    encoder = fitted(written)
    assert torch.equal(encode(encoder, written), encode(fitted(iso), iso))
    assert torch.equal(encode(encoder, written.slice(0, 1)), encode(encoder, iso.slice(0, 1)))
    assert fitted(written.slice(0, 1)).fitted["columns"][0]["kind"] == "category"
    assert "not as dates: '01/02/2020' may have its day or its month first" in capsys.readouterr().err


def test_cells_outside_the_sample_are_checked_too():
    with pytest.raises(InputError, match="id 'e4999'"):
        fitted(table(x=[*map(str, range(4999)), "many"]))


@pytest.mark.parametrize(
    ("cells", "settings", "values"),
    [
        (["1,299", "2,5"], {}, [1.299, 2.5]),
        (["1,299", "2.5"], {}, [1299, 2.5]),
        (["1.299", "2.500"], {}, [1.299, 2.5]),
        (["1.299", "950"], {"decimal": ","}, [1299, 950]),
    ],
)
def test_text_gives_the_same_as_typed_numbers(cells, settings, values):
    encoder = fitted(table(x=cells), **settings)
    assert encoder.fitted["columns"][0]["code"]["knots"] == sorted(values)
    assert torch.equal(encode(encoder, table(x=cells)), encode(encoder, table(x=values)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": {"x": "numbr"}}, "columns.x.*'number'"),
        ({"columns": ["y"]}, "items.csv: no column 'y'"),
        ({"columns": {"x": "vector"}}, "no entity has a vector"),
        ({"decimal": ";"}, "decimal"),
        ({"bins": 0}, "bins"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        fitted(table(x=[""]), **settings)


@pytest.mark.parametrize("columns", [["price"], ["colour"], ["tags"], ["image"], []])
def test_outputs_start_small_and_every_weight_learns(mixed, columns):
    encoder = fitted(mixed, columns, dim=128)
    vectors = encode(encoder, mixed)
    assert vectors.shape == (300, 128)
    assert 0.035 < vectors.std() < 0.065
    vectors.square().sum().backward()
    assert all(weight.grad.any() for weight in encoder.parameters())


def test_a_number_mixes_its_two_quantiles_and_outliers_are_clipped():
    encoder = fitted(table(x=[0, 10, 1e9]))
    low, between, high, top, beyond, below, missing = encode(
        encoder, table(x=[0, 2.5, 10, 1e9, 1e30, -5, None])
    )
    torch.testing.assert_close(between, 0.75 * low + 0.25 * high)
    assert torch.equal(beyond, top)
    assert torch.equal(below, low)
    assert not torch.equal(missing, low)


def test_unseen_categories_add_nothing_and_differ_from_missing_ones():
    encoder = fitted(table(x=["a", "b", ""]))
    known, unseen, missing = encode(encoder, table(x=["a", "z", ""]))
    assert known.any()
    assert missing.any()
    assert not unseen.any()


def test_rare_categories_beyond_the_limit_are_reported(capsys):
    encoder = fitted(table(x=list("aaabbc")), max_categories=2)
    assert encoder.fitted["columns"][0]["code"]["labels"] == ["a", "b"]
    assert "max_categories" in capsys.readouterr().err


def test_the_order_of_a_list_does_not_matter():
    entities = table(x=["a/b/c", "c/a/b", "a"])
    vectors = encode(fitted(entities, {"x": "multi"}, separator="/"), entities)
    assert torch.equal(vectors[0], vectors[1])


def test_shared_weights_are_fitted_on_every_type():
    encoder = Features(["x"])
    encoder.fit([table(x=["a"]), table(x=["b"])])
    assert encoder.fitted["columns"][0]["code"]["labels"] == ["a", "b"]


def test_slices_do_not_change_the_result(mixed, monkeypatch):
    whole = fitted(mixed)
    monkeypatch.setattr(feature_columns, "SLICE", 7)
    assert fitted(mixed).fitted == whole.fitted
    torch.testing.assert_close(encode(whole, mixed.slice(295, 5)), encode(whole, mixed)[295:])


def test_json_and_weights_restore_the_encoder(mixed):
    encoder = fitted(mixed)
    arguments, state = json.loads(json.dumps([encoder.arguments, encoder.fitted], allow_nan=False))
    restored = Features(**arguments)
    restored.fitted = state
    restored.build(8)
    restored.load_state_dict(encoder.state_dict())
    assert torch.equal(encode(restored, mixed), encode(encoder, mixed))


def test_it_runs_under_autocast(mixed):
    encoder = fitted(mixed)
    with torch.autocast("cpu", torch.bfloat16):
        vectors = encode(encoder, mixed)
    torch.testing.assert_close(vectors.float(), encode(encoder, mixed), atol=2e-3, rtol=0)
