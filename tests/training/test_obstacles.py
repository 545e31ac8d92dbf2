import json

import pytest
import yaml

from kglink.build import build_graph, build_trainer
from kglink.config import load_config
from kglink.training.preflight.obstacles import obstacles
from tests.answering import invoke
from tests.toy import WORDS, write_table


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Two tables whose rows pair up, so that no held-out entity has a training link."""
    folder = tmp_path_factory.mktemp("obstacles")
    for name in "ab":
        rows = [(f"{name}{n}", f"{WORDS[n % 30]} {WORDS[n // 30]}") for n in range(60)]
        write_table(folder / f"{name}.csv", ["id", "full name"], rows)
    write_table(folder / "links.csv", ["head", "tail"], [(f"a{n}", f"b{n}") for n in range(60)])
    write_table(folder / "held.csv", ["head", "tail"], [(f"a{n}", f"b{n}") for n in range(50, 60)])
    write_table(folder / "train.csv", ["head", "tail"], [(f"a{n}", f"b{n}") for n in range(50)])
    pair = {"head": "a", "tail": "b", "train": "train.csv", "valid": "held.csv"}
    values = {"entities": {name: {"file": f"{name}.csv"} for name in "ab"}, "pairs": {"p": pair}, "dim": 4}
    (folder / "c.yaml").write_text(yaml.safe_dump(values | {"output": str(folder / "run")}))
    return folder / "c.yaml"


def trainer_of(config, *overrides):
    loaded = load_config(config, overrides)
    return build_trainer(loaded, build_graph(loaded))


def found_in(trainer):
    return obstacles(trainer.model, trainer.args)


def test_ids_for_unseen_entities_are_told_before_training_with_a_line_that_mends_it(config):
    errors = invoke(
        "train", config, f"output={config.parent}/short", "train.max_steps=1", "wandb.mode=disabled"
    ).stderr
    assert errors.index("100% of the valid triples of 'p'") < errors.index("step 1")
    warnings = json.loads(invoke("inspect", config, "--json").stdout)["warnings"]
    lines = [warning.partition("\n    encoders: ")[2] for warning in warnings if "encoders: " in warning]
    mended = trainer_of(
        config, *(f"entities.{name}.encoders={line}" for name, line in zip("ab", lines, strict=True))
    )
    assert found_in(mended) == [] and len(mended.model.sharing()) == 1


@pytest.mark.parametrize(("shares", "count"), [(("null", "null"), 1), (("x", "null"), 1), (("x", "y"), 0)])
def test_words_that_are_learned_apart_are_told_unless_that_is_asked_for(config, shares, count):
    encoders = (
        f"entities.{n}.encoders=[{{kind: ngrams, share: {s}}}]" for n, s in zip("ab", shares, strict=True)
    )
    assert ["add `share: text`" in found for found in found_in(trainer_of(config, *encoders))] == [
        True
    ] * count


def test_entities_that_training_has_seen_are_no_obstacle(config):
    write_table(config.parent / "seen.csv", ["head", "tail"], [("a0", "b1"), ("a1", "b2")])
    assert found_in(trainer_of(config, "pairs.p.valid=seen.csv")) == []


def test_a_one_to_one_pair_needs_no_encoder_unless_its_second_stage_is_off(config):
    assert found_in(trainer_of(config, "pairs.p.one_to_one=true")) == []
    assert len(found_in(trainer_of(config, "pairs.p.one_to_one=true", "train.rerank=false"))) == 2


def test_a_further_encoder_or_pair_leaves_id_vectors_their_settings(config):
    def settings(*overrides):
        args = trainer_of(config, *overrides).args
        return args.negatives.mask, args.negatives.weighted, args.decay, args.n3, args.learning_rate.tables

    context = "pairs.q={head: a, tail: c, file: links.csv, split: none}"
    assert settings("entities.b.encoders=[embedding, ngrams]") == settings()
    assert settings(context, "entities.c={file: b.csv, encoders: ngrams}")[:3] == settings()[:3]
    assert settings("entities.b.encoders=[ngrams]")[:3] != settings()[:3]


def test_words_beside_id_vectors_have_a_rate_of_their_own(config, tmp_path):
    def largest_changes(name, *overrides):
        given = [
            "entities.b.encoders=[embedding, ngrams]",
            "train.decay=none",
            "wandb.mode=disabled",
            *overrides,
        ]
        tables = []
        for steps in (0, 1):
            trainer = trainer_of(
                config, *given, f"output={tmp_path}/{name}{steps}", f"train.max_steps={steps}"
            )
            trainer.train()
            tables.append([table.rows.local for table in trainer.model.tables().values()])
        return [float((after - before).abs().max()) for before, after in zip(*tables, strict=True)]

    # Adagrad's first step is about as long as its rate.
    assert largest_changes("open") == pytest.approx([0.3, 0.3, 0.05], rel=0.05)
    assert largest_changes("given", "train.learning_rate.tables=0.2") == pytest.approx([0.2] * 3, rel=0.05)
