import pytest

from tests.faults import ToyRuns


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    return ToyRuns(tmp_path_factory.mktemp("runs"))
