"""The `neighbours` encoder on one process. `tests/processes/test_messages.py` has it on several."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch
from torch import nn

import kglink
from kglink import InputError, KglinkError, LinkPredictor, Neighbours
from kglink.model import kernel_loading
from kglink.model.calls import Call
from kglink.model.encoders.links import message_kernels
from kglink.model.encoders.links.relational_layer import RelationalLayer
from kglink.ranking import linked
from kglink.training.preflight import memory_estimate
from tests.answering import links_of
from tests.faults import assert_same_run, fault
from tests.linked_toy import plain_vectors, write_linked
from tests.processes.cases import all_weights, whole
from tests.toy import toy_trainer

each_type = pytest.mark.parametrize("type", ["paper", "author"])


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_linked(tmp_path_factory.mktemp("linked"))


@pytest.fixture(scope="module")
def trained(config):
    trainer = toy_trainer(config)
    trainer.train()
    return trainer.model.eval()


@pytest.fixture
def loaded(config, trained):
    return LinkPredictor.from_pretrained(config.parent / "run")


@each_type
def test_the_catalogue_goes_in_blocks_and_equals_the_plain_computation(trained, type, monkeypatch):
    encoder, calls, through = trained.encoders[type]["neighbours"], [], Neighbours.through
    assert all(layer.outer.weight.any() and layer.relation_shifts.any() for layer in encoder.stack)

    def recorded(self, layer, sources, hop):
        calls.append((layer, len(sources), len(hop.own)))
        return through(self, layer, sources, hop)

    monkeypatch.setattr(Neighbours, "through", recorded)
    monkeypatch.setattr(linked, "CPU_NUMBERS", 10 * trained.dim)
    monkeypatch.setattr(linked, "GPU_NUMBERS", 10 * trained.dim)
    with trained.catalogue() as catalogue:
        calls.clear()
        found = linked.encode_all_linked(trained, trained.graph, type, "neighbours", catalogue.vectors)
    layers, sources, targets = np.array(calls).T
    assert sources.max() <= 10 and layers.tolist() == sorted(layers)
    assert np.bincount(layers, targets).tolist() == {"paper": [30 + 13 + 7, 30], "author": [13]}[type]
    torch.testing.assert_close(found.local.cpu(), plain_vectors(trained, type))


@each_type
def test_a_few_entities_get_the_catalogues_vectors(trained, type):
    ids = np.array([7, 2, 11, 2])
    with trained.catalogue() as catalogue:
        found = linked.encode_linked(trained, trained.graph, type, "neighbours", ids, catalogue.vectors)
    torch.testing.assert_close(found.cpu(), plain_vectors(trained, type)[ids])


def test_a_step_that_hides_nothing_computes_what_the_catalogue_does(config, tmp_path):
    wide = [f"entities.{key}.fanout=99" for key in ("paper.encoders.3", "author.encoders.0")]
    trainer = toy_trainer(config, *wide, f"output={tmp_path}")
    trainer.train()
    model = trainer.model.eval()
    share = next(iter(kglink.Sampler(model.graph, 16)))
    batch = model.collate()(replace(share, triples=share.triples[:0], owners=share.owners[:0]))
    for inputs in batch.per_step.values():
        if "kept" in inputs:
            inputs["kept"][:] = True
    with torch.no_grad():
        found = model(batch.to(model.world.device))[Call("paper", "neighbours")].vectors.cpu()
    is_seen = model.graph.entities["paper"].degree > 0
    torch.testing.assert_close(found[is_seen], plain_vectors(model, "paper")[is_seen])


def test_a_loaded_model_answers_alike_and_can_encode_again(trained, loaded):
    triples = links_of(trained.graph, "wrote")
    assert loaded.score(triples) == trained.score(triples)
    torch.testing.assert_close(plain_vectors(loaded, "paper"), plain_vectors(trained, "paper"))


def test_a_new_entity_is_encoded_and_changes_no_other(loaded):
    before = {type: loaded.embed(type).vectors for type in loaded.schema.entities}
    loaded.add_entities("paper", pa.table({"id": ["new"], "title": ["baran kodil"], "year": [1995]}))
    for type, vectors in before.items():
        assert np.array_equal(loaded.embed(type).vectors[: len(vectors)], vectors)
    with loaded.catalogue() as catalogue:
        for type in ("paper", "author"):
            found = whole(catalogue.of_encoder(type, "neighbours")).cpu()
            torch.testing.assert_close(found, plain_vectors(loaded, type))


def test_held_out_triples_change_no_weight(config, trained, tmp_path):
    folder = shutil.copytree(config.parent, tmp_path / "data", ignore=shutil.ignore_patterns("run"))
    for file in folder.glob("*-test.csv"):
        file.write_text("".join(file.read_text().splitlines(keepends=True)[:2]))
    trainer = toy_trainer(folder / "config.yaml", f"output={tmp_path / 'run'}")
    assert trainer.train()["test"]["queries"] == 5
    torch.testing.assert_close(all_weights(trainer.model), all_weights(trained))
    with trainer.model.catalogue() as found, trained.catalogue() as expected:
        torch.testing.assert_close(
            *(own.of_encoder("paper", "neighbours").local for own in (found, expected))
        )


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_resume_with_workers_changes_nothing(config, trained, tmp_path):
    with pytest.raises(ZeroDivisionError):
        toy_trainer(config, f"output={tmp_path}", fault("error", 10)).train()
    assert toy_trainer(config, f"output={tmp_path}", "train.workers=2").train()["train"]["resumed_from"] == 8
    assert_same_run(tmp_path, config.parent / "run")


def test_a_warm_start_finds_each_relations_weights(config, trained, tmp_path):
    """A further relation of the first pair renumbers the labels of all the others."""
    start = [f"train.warm_start={config.parent / 'run'}", "train.epochs=0", f"output={tmp_path}"]
    trainer = toy_trainer(config, *start, "pairs.wrote.relations=[edited, led, helped]")
    trainer.train()
    torch.testing.assert_close(trainer.model.embed("paper").vectors, trained.embed("paper").vectors)


def test_the_kernels_change_no_vector_or_gradient(monkeypatch):
    torch.manual_seed(0)
    layer, sources = RelationalLayer(10, 6), torch.randn(20, 10, requires_grad=True)
    for weight in layer.parameters():
        nn.init.normal_(weight, std=0.5)
    edges, labels = torch.stack([torch.randint(20, (40,)), torch.randint(7, (40,))]), torch.randint(6, (40,))

    def run():
        vectors = layer((sources, sources[:8]), edges, labels)
        return vectors, torch.autograd.grad(vectors.sin().sum(), [sources, *layer.parameters()])

    calls, backward, plain = [], message_kernels.backward, run()
    monkeypatch.setattr(message_kernels, "backward", lambda *arrays: calls.append(backward(*arrays)))
    monkeypatch.setattr(kernel_loading, "FEWEST_NUMBERS", 1)
    monkeypatch.setattr(kernel_loading, "MOST_THREADS", torch.get_num_threads())
    torch.testing.assert_close(run(), plain, atol=1e-4, rtol=1e-4)
    assert len(calls) == 1


def test_id_vectors_under_messages_get_their_own_defaults_with_a_lower_rate(config, tmp_path):
    def chosen(encoders):
        types = [f"entities.{type}.encoders={encoders}" for type in ("paper", "author", "topic")]
        return toy_trainer(config, *types, f"output={tmp_path}").args

    ids, passing = chosen("[{kind: embedding}]"), chosen("[{kind: neighbours}]")
    assert passing.negatives == ids.negatives and passing.negatives.weighted
    assert passing.learning_rate.relations == ids.learning_rate.relations
    assert passing.learning_rate.tables == pytest.approx(ids.learning_rate.tables / 4, abs=1e-3)


def test_the_memory_estimate_counts_the_weights_and_grows_with_the_fanout(config, tmp_path):
    small = ["train.batch_size=1", "train.negatives.uniform=1", f"output={tmp_path}"]

    def estimate(*overrides):
        trainer = toy_trainer(config, *small, *overrides)
        return trainer.model, memory_estimate.estimate(trainer.model, trainer.args, 1)

    model, parts = estimate()
    assert 0 < parts["neighbours"] < estimate("entities.paper.encoders.3.fanout=9")[1]["neighbours"]
    model.build()
    weights = sum(weight.numel() for weight in model.parameters())
    assert parts["networks"] + parts["decoders"] == pytest.approx(memory_estimate.TRAINED * weights, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("layers: 3, fanout: [4, 2]", "fanout: needs a number .* for each of the layers"),
        ("fanout: []", "fanout: needs a number"),
        ("fanout: [4, 0]", "fanout"),
        ("layers: 0", "layers"),
        ("dropout: 1", "dropout"),
    ],
)
def test_bad_settings_are_refused_by_their_key(config, settings, message):
    with pytest.raises(InputError, match=f"entities.author.encoders.0.*{message}"):
        toy_trainer(config, f"entities.author.encoders=[{{kind: neighbours, {settings}}}]")


class Narrow(Neighbours):
    def make_layer(self, dim, labels):
        layer = nn.Module()
        layer.forward = lambda vectors, edges, labels: vectors[1][:, :1]  # It would broadcast in a sum.
        return layer


def test_a_layer_of_the_wrong_shape_is_refused(trained, tmp_path):
    model = LinkPredictor(trained.schema, {"paper": Narrow()}, dim=8)
    arguments = kglink.TrainingArguments(output=tmp_path, epochs=1, report_to="none")
    with pytest.raises(KglinkError, match=r"Narrow.make_layer gave vectors of shape \[\d+, 1\]"):
        kglink.Trainer(model, trained.graph, arguments).train()
