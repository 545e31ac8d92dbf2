import pytest

from kglink import InputError
from kglink.config import load_config

PAIRS = "pairs:\n  p: {head: a, tail: a, file: p.tsv}\n"


def load(tmp_path, text, *overrides):
    path = tmp_path / "graph.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(path, overrides)


def test_paths_and_the_default_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    config = load(tmp_path, PAIRS + "data_dir: tables")
    assert (config.data_dir, config.output) == (str(tmp_path / "tables"), "runs/graph")
    config = load(tmp_path, PAIRS, "data_dir=here", "output=[1]: #2")
    assert (config.data_dir, config.output) == (str(tmp_path.parent / "here"), "[1]: #2")


def test_overrides(tmp_path):
    text = PAIRS + "entities:\n  a: {encoders: &same [ngrams]}\n  b: {encoders: *same}\n  c:\n"
    overrides = ["--train.epochs=3", "entities.a.encoders.0.sizes=[2, 3]", "train.learning_rate.tables=1e-2"]
    config = load(
        tmp_path, text, *overrides, "pairs.p.decoder=transe", "pairs.p.decoder.norm=1", "wandb.name=a: b"
    )
    assert (config.train.epochs, config.train.learning_rate.tables, config.wandb.name) == (3, 0.01, "a: b")
    assert config.entities["a"].encoders[0].model_dump() == {"kind": "ngrams", "sizes": [2, 3]}
    assert config.entities["b"].encoders[0].model_dump() == {"kind": "ngrams"}
    assert config.pairs["p"].decoder.model_dump() == {"kind": "transe", "norm": 1}


def test_an_override_of_one_rate_keeps_the_number_that_stood_for_all(tmp_path):
    rates = load(
        tmp_path, PAIRS, "train.learning_rate=0.5", "train.learning_rate.tables=2"
    ).train.learning_rate
    assert (rates.tables, rates.relations, rates.networks) == (2, 0.5, 0.5)


def test_one_column_of_an_encoder_needs_no_list(tmp_path):
    text = PAIRS + "entities:\n  a: {encoders: {kind: ngrams, columns: title}}\n  b: {encoders: [features]}"
    config = load(tmp_path, text, "entities.b.encoders.0.columns=2024")
    assert [entity.encoders[0].columns for entity in config.entities.values()] == [["title"], ["2024"]]


def test_text_that_yaml_would_retype_stays_text(tmp_path):
    config = load(tmp_path, PAIRS + "entities:\n  no: {where: {2024: [007, no, 1:30, 2024-01-01, 0x1F]}}")
    assert config.entities["no"].where == {"2024": ["007", "no", "1:30", "2024-01-01", "0x1F"]}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        (PAIRS + "train: {epocs: 3}", [], r"graph.yaml: train.epocs: unknown key. Did you mean 'epochs'"),
        (PAIRS, ["trian.epochs=3"], r"trian: unknown key. Did you mean 'train'"),
        (PAIRS, ["--epochs=3"], r"^epochs: unknown key. Did you mean 'train.epochs'"),
        (PAIRS + "decoder: rotate", [], r"graph.yaml: decoder: .* Did you mean 'pairs.p.decoder'"),
        (PAIRS, ["encoders=ngrams"], r"Did you mean 'entities.NAME.encoders'"),
        (PAIRS, ["train.dim=8"], r"^train.dim: unknown key. Did you mean 'dim', at the top level"),
        (PAIRS, ["pairs.p.split=0.1"], r"^pairs.p.split: expected sizes such as {valid: 0.05, test: 0.05}"),
        (PAIRS, ["pairs.p.split=[0.8, 0.1, 0.1]"], r"^pairs.p.split: expected sizes such as"),
        (PAIRS, ["train.batch_size=0"], r"^train.batch_size: .*greater than 0"),
        (PAIRS, ["train.negatives.uniform=many"], r"^train.negatives.uniform: "),
        (PAIRS, ["train.epochs"], r"train.epochs: expected an override"),
        (PAIRS + "metrics: [a.B]", ["metrics.1.x=1"], r"metrics.1: this list has 1 items"),
        (
            PAIRS,
            ["pairs.p.decoder=dot", "pairs.p.scorers=[{}]"],
            r"pairs.p: with `scorers`, `decoder` belongs",
        ),
        (PAIRS + "dim: 1\ndim: 2", [], r"graph.yaml, line 4: the key 'dim' stands twice"),
        ("dim: [1\ntrain: {", [], r"graph.yaml, line 2: "),
        ("dim: !!python/object/apply:os.getcwd []", [], r"line 1: the tag .* is not allowed"),
        ("train:\n\tepochs: 3", [], r"line 2: .* Use spaces, not tabs"),
        ("train:\n  epochs:\xa03\n  seed: 0", [], r"line 3: .* a plain space follows the colon"),
        ("edges: {separator: |}", [], r"line 1: .* begins with it in quotes"),
        ("edges:\n  separator: |\n  file: e.tsv", [], r'edges.separator: .* write "\|" in quotes'),
        ("edges: {file: *.tsv}", [], r"line 1: .* begins with \* in quotes"),
        ('data_dir: "C:\\Users\\me"', [], r"line 1: .* in single quotes"),
        ("- 1", [], r"a config is a mapping"),
        (b"dim: \xff\xfe\xfa", [], r"is no valid YAML in UTF-8"),
        (BOMB, [], r"more than 100,000 values"),
        pytest.param(
            f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 600}]", [], "10,000,000 characters", id="long alias"
        ),
        ("a: &a [*a]", [], r"32 levels"),
        pytest.param("a: " + "[" * 5000, [], r"nested more than 32 deep", id="deep"),
        pytest.param("#" * (1 << 21), [], r"at most 1,048,576 bytes", id="large"),
    ],
)
def test_a_bad_config_names_its_key_or_line(tmp_path, text, overrides, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text, *overrides)
