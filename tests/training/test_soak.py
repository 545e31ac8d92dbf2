import pytest

from scripts.soak import soak


@pytest.mark.parametrize("dropout", [False, True])
def test_a_short_soak(dropout, tmp_path):
    caught = soak(tmp_path, kills=4, seed=0, dropout=dropout)
    assert caught["step"] and caught["model"]
