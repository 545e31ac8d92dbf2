import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests, and the processes that they start, out of the user's cache."""
    os.environ["KGLINK_CACHE"] = str(tmp_path_factory.mktemp("cache"))
