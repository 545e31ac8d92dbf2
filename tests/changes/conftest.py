import pytest

import kglink
from tests.changes.shop import train_shop


@pytest.fixture(scope="session")
def shop_run(tmp_path_factory):
    """A finished run with second stages. Tests must not change it."""
    return train_shop(tmp_path_factory.mktemp("shop"))


@pytest.fixture
def shop(shop_run):
    return kglink.LinkPredictor.from_pretrained(shop_run)
