import numpy as np
import pytest

from kglink.data.importing.external_sort import Spill


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("keys", ["few", "many", "skewed", "sorted"])
@pytest.mark.parametrize("count", [0, 20, 700])
def test_sorting_on_disk_equals_sorting_in_memory(tmp_path, tiny_chunks, width, keys, count):
    tiny_chunks()
    random = np.random.default_rng(count)
    rows = random.integers(-(2**63), 2**63, (count, width))
    if keys != "many":
        options = {"few": rows[:, 0] % 3, "skewed": random.zipf(1.3, count), "sorted": np.arange(count)}
        rows[:, 0] = options[keys]

    chunks = list(Spill(tmp_path, width, np.array_split(rows, 7)).drain_sorted())
    expected = rows[np.unique(rows[:, 0], return_index=True)[1]]
    assert np.array_equal(np.concatenate([rows[:0], *chunks]), expected)
    assert all(len(chunk) <= 64 for chunk in chunks)
    assert not list(tmp_path.iterdir())
