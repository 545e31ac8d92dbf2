import pytest

import kglink
from tests.serving.running import Server


@pytest.fixture(scope="session")
def library_server(library_run):
    with Server(library_run) as server:
        yield server


@pytest.fixture(scope="session")
def library(library_run):
    """Tests must not change it."""
    return kglink.LinkPredictor.from_pretrained(library_run)
