import os
import tempfile

import pytest

from tests.quick import spare_the_waits
from tests.toy import tiny_transformer, write_toy

os.environ.setdefault("OMP_NUM_THREADS", "1")  # Tests run side by side, on tensors too small for threads.
os.environ["HF_HUB_OFFLINE"] = "1"  # A path that is missing can look like an id on the Hub.
# `auto` would use a pretrained model that happens to be in the user's cache.
os.environ["HF_HOME"] = f"{tempfile.gettempdir()}/kglink-tests-hub-{os.getuid()}"


def pytest_collection_finish():
    spare_the_waits()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the tests, and the processes that they start, out of the user's cache."""
    os.environ["KGLINK_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def transformer_folder(tmp_path_factory):
    return tiny_transformer(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def toy_config(tmp_path_factory, transformer_folder):
    """The toy graph with a transformer. Give each run an `output` of its own."""
    return write_toy(tmp_path_factory.mktemp("toy"), transformer_folder)


@pytest.fixture(scope="session")
def toy_graph(toy_config):
    from kglink.build import build_graph
    from kglink.config import load_config

    return build_graph(load_config(toy_config))


@pytest.fixture(scope="session")
def library_run(tmp_path_factory):
    """A finished run on a small graph whose links can be learned. Tests must not change it."""
    from tests.answering import write_library
    from tests.toy import toy_trainer

    config = write_library(tmp_path_factory.mktemp("library"))
    toy_trainer(config).train()
    return config.parent / "run"


@pytest.fixture(scope="session")
def towns_run(tmp_path_factory):
    """A finished run with a second stage, beside its tables. Tests must not change it."""
    from tests.towns import train_towns

    train_towns(folder := tmp_path_factory.mktemp("towns"))
    return folder / "run"
