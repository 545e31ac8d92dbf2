import pytest
import torch

import kglink
from tests.toy import toy_trainer, write_toy


class Scaled(kglink.DistMult):
    def __init__(self, factor: float = 1.0):
        super().__init__()
        self.factor = factor


class Mean(kglink.Metric):
    def of_ranks(self, ranks):
        return ranks


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    return write_toy(tmp_path_factory.mktemp("toy"))


def test_own_classes_come_by_import_path(config, tmp_path):
    overrides = [
        "pairs.wrote.decoder={kind: 'tests.test_build:Scaled', factor: 2}",
        "metrics=[tests.test_build.Mean]",
    ]
    trainer = toy_trainer(config, f"output={tmp_path}", *overrides)
    metrics = trainer.train()["test"]
    assert trainer.model.scorers["wrote"][0].decoder.factor == 2 and metrics["Mean"] == metrics["mean_rank"]


def test_the_resolved_config_resumes_its_run(config, tmp_path):
    first = toy_trainer(config, f"output={tmp_path}").train()
    assert (
        toy_trainer(tmp_path / "config.yaml", "train.epochs=3").train()["train"]["resumed_from"]
        == first["train"]["steps"]
    )


def test_one_encoder_for_two_types_has_one_set_of_weights(toy_graph, transformer_folder):
    encoder = kglink.Transformer(transformer_folder)
    model = kglink.LinkPredictor(toy_graph.schema, {"topic": encoder, "paper": encoder})
    model.fit(toy_graph)
    model.build()
    paper, topic = (model.encoders[type]["transformer"] for type in ("paper", "topic"))
    assert (paper.columns, topic.columns, model.dim) == (["title", "year"], ["label"], 16)
    assert all(a is b for a, b in zip(paper.parameters(), topic.parameters(), strict=True))


def test_a_tables_first_rows_do_not_depend_on_its_size():
    tables = [kglink.model.sharded_table.Table(count, 4, 1.0) for count in (10, 5000)]
    for table in tables:
        table.allocate(kglink.World(), seed=3)
    assert torch.equal(tables[0].rows.local, tables[1].rows.local[:10])


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("entities.paper.encoders.0.kind=ngram", r"entities.paper.encoders.0.kind: .* Did you mean 'ngrams'"),
        (
            "entities.paper.encoders.0.bucket=3",
            r"entities.paper.encoders.0.bucket: unknown key. Did you mean 'buckets'",
        ),
        ("entities.paper.encoders.0.buckets=0", r"entities.paper.encoders.0.buckets: .*greater than 0"),
        (
            "entities.paper.encoders.0.columns=[titel]",
            r"encoders.0.columns: .*papers.csv: no column 'titel'. Did you mean 'title'",
        ),
        (
            "entities.topic.encoders.0.buckets=7",
            r"entities.topic.encoders.0.buckets: must be 101 in all that share 'text'",
        ),
        ("entities.topic.encoders.1.name=text", r"entities.topic.encoders: two are named 'text'"),
        ("pairs.wrote.decoder={kind: complex, size: 3}", r"pairs.wrote.decoder.size: unknown key"),
        ("pairs.wrote.decoder=no.such:Class", r"pairs.wrote.decoder.kind: cannot import"),
        (
            "pairs.wrote.loss=pathlib:Path",
            r"pairs.wrote.loss.kind: pathlib:Path is no subclass of kglink.Loss",
        ),
        (
            "pairs.wrote.scorers=[{encoders: [text]}]",
            r"pairs.wrote.scorers.0.encoders: none is of the type 'author'",
        ),
        ("dim=15", r"pairs.wrote.decoder: .* needs an even `dim`"),
        ("train.negatives.uniform={papers: 3}", r"train.negatives.uniform.papers: no such type"),
    ],
)
def test_a_bad_component_names_its_key(config, tmp_path, override, message):
    with pytest.raises(kglink.InputError, match=message):
        toy_trainer(config, f"output={tmp_path}", override).train()
