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
    *same, rate = settings("entities.b.encoders=[embedding, ngrams]")
    assert tuple(same) == settings()[:4] and rate == pytest.approx(settings()[4] / 3, abs=0.01)
    assert settings(context, "entities.c={file: b.csv, encoders: ngrams}")[:3] == settings()[:3]
    assert settings("entities.b.encoders=[ngrams]")[:3] != settings()[:3]
