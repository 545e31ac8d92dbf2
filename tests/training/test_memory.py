import tracemalloc

import numpy as np
import pytest

from kglink import InputError, World
from kglink.model.link_model import LinkModel
from kglink.ranking.evidence.paths import Paths
from kglink.training.gradients import Gradients
from kglink.training.optimizer import Optimizers
from kglink.training.preflight import memory_estimate as memory
from tests.toy import toy_trainer, write_table


@pytest.fixture(autouse=True)
def groups(tmp_path, monkeypatch):
    """A job that may use 1 GB, by a limit on the control group above its own."""
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "memory.max").write_text(f"{2**30}\n")
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text("1:cpu:/\n0::/job/step\n")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        (["dim=100000000"], "lower `dim`"),
        ([f"dim={2**40}"], "lower `dim`"),
        (["entities.topic.encoders.1.buckets=1000000000"], "tables: .*`buckets`"),
        (["dim=20000", "pairs.wrote.decoder=rescal"], "decoders: .*`decoder`"),
        ([f"dim={2**40}", "pairs.wrote.decoder=rescal"], "decoders: .*`decoder`"),
    ],
)
def test_a_model_that_cannot_fit_is_refused_before_it_is_made(overrides, advice, runs, tmp_path, monkeypatch):
    monkeypatch.setattr(LinkModel, "build", lambda *_: pytest.fail("the weights were made"))
    with pytest.raises(InputError, match=f"needs about .* this machine has 1.0 GB.*{advice}"):
        runs.trainer(tmp_path / "run", *overrides).train()
    assert not (tmp_path / "run").exists()


def test_the_estimate_counts_the_weights_that_are_then_made(toy_config):
    trainer = toy_trainer(toy_config, "dim=64", "pairs.wrote.decoder=rescal")
    model, parts = trainer.model, memory.estimate(trainer.model, trainer.args, 1)
    model.build()
    model.place(World())
    assert parts["networks"] + parts["decoders"] == memory.TRAINED * sum(
        w.numel() for w in model.parameters()
    )
    held = [table.rows for table in model.tables().values()]
    held += Optimizers(Gradients(model), trainer.args).table_squares.values()
    assert parts["tables"] == sum(rows.local.nbytes for rows in held)
    assert memory.estimate(model, trainer.args, 4)["tables"] == parts["tables"] / 4


def test_the_estimate_covers_the_walks_of_a_dense_graph(tmp_path):
    """Nearly every walk here is a path of its own."""
    rows = np.random.default_rng(0).integers(0, [200, 200, 200], (1000, 3))
    file = write_table(
        tmp_path / "g.csv", ["head", "relation", "tail"], [(h, f"r{r}", t) for h, r, t in rows]
    )
    trainer = toy_trainer(file, "train.mix.paths=4", "dim=2")
    graph = trainer.model.graph
    tracemalloc.start()
    Paths(4).fit(graph, World(), graph.schema.pairs["links"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < memory.estimate(trainer.model, trainer.args, 1)["paths"] < 200 * 2**20


def test_the_processes_of_a_machine_share_its_memory(monkeypatch):
    memory.check_fits({"scores": 2**28}, World())
    monkeypatch.setattr(World, "size_on_machine", 2)
    with pytest.raises(InputError, match=r"needs about 1.5 GB.*train.accumulation"):
        memory.check_fits({"scores": 2**28}, World())
