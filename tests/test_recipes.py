"""Each recipe in configs/ runs: for a few steps on a made-up graph, and up to its model on the real one."""

import json

import numpy as np
import pytest

from kglink.build import build_graph, build_model
from kglink.config import load_config
from tests.launch import ROOT, SHARED_DATA, launch
from tests.toy import WORDS, toy_trainer

BENCHMARKS = {
    "wn18rr-complex": "wn18rr",
    "wn18rr-rerank": "wn18rr",
    "wn18rr-text": "wn18rr",
    "wn18rr-bert": "wn18rr",
    "codex-s": "codex-s",
    "codex-m": "codex-m",
    "ablation/frozen": "wn18rr",
    "ablation/fine-tuned": "wn18rr",
}
OTHERS = {"codex-s-types": "codex-s", "wordnet-linking": "wordnet-linking", "wn18rr-new-entities": "wn18rr"}
OTHERS |= {"movielens": "movielens", "movielens-new-users": "movielens", "icews14": "icews14"}
FOR_AUTO = {f"auto/{name}": name for name in ("abt-buy", "movielens", "wordnet-linking")}
FOR_AUTO |= {"auto/wn18rr-text": "wn18rr"}
HELD_OUT = 20


def path_of(recipe):
    return ROOT / "configs" / f"{recipe}.yaml"


def with_model(recipe, folder):
    """Overrides that put a small transformer in the place of each of the recipe's."""
    return [
        f"entities.{type}.encoders.{number}.model={folder}"
        for type, entities in load_config(path_of(recipe)).model_dump()["entities"].items()
        for number, encoder in enumerate(entities["encoders"] or ())
        if encoder["kind"] == "transformer"
    ]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Overrides for a short run on files that are named and laid out like the published ones."""
    folder, random = tmp_path_factory.mktemp("published"), np.random.default_rng(0)
    triples = [(f"0{h}", r, f"0{t}") for h in range(30) for r in ("_part", "_kind") for t in range(30)]
    drawn = (triples[number] for number in random.permutation(len(triples)))
    sizes = {"train": 200} | dict.fromkeys(["valid", "test", "valid_negatives", "test_negatives"], HELD_OUT)
    tables = {name: [next(drawn) for _ in range(size)] for name, size in sizes.items()}
    tables["entity2text"] = [(f"0{n}", f"{WORDS[n]}, {WORDS[n // 2]} {WORDS[n // 3]}") for n in range(30)]
    tables["relation2text"] = [("_part", "has part"), ("_kind", "kind of")]
    for name, rows in tables.items():
        (folder / f"{name}.tsv").write_text("\n".join(map("\t".join, rows)))
    return [f"data_dir={folder}", "train.max_steps=3", "train.batch_size=32", "wandb.mode=disabled"]


def test_every_recipe_is_listed_here():
    found = {path for path in (ROOT / "configs").rglob("*.yaml") if path.parent.name != "accelerate"}
    listed = [*BENCHMARKS, *OTHERS, *FOR_AUTO, "cora", "hetionet", "inductive", "sweep"]
    assert found == set(map(path_of, listed))


@pytest.mark.parametrize("recipe", BENCHMARKS)
def test_a_recipe_trains_and_ranks_every_test_query(recipe, small, transformer_folder, tmp_path):
    overrides = [*small, *with_model(recipe, transformer_folder), f"output={tmp_path}"]
    metrics = toy_trainer(path_of(recipe), *overrides).train()
    assert (metrics["train"]["steps"], metrics["test"]["queries"]) == (3, 2 * HELD_OUT)


def test_the_gpu_recipe_runs_on_two_processes(small, transformer_folder, tmp_path):
    overrides = [*small, *with_model("wn18rr-bert", transformer_folder), f"output={tmp_path}"]
    launch(["-m", "kglink", "train", path_of("wn18rr-bert"), *overrides, "train.accumulation=2"], 2)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["train"]["processes"], metrics["test"]["queries"]) == (2, 2 * HELD_OUT)


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the data sets")
@pytest.mark.parametrize(("recipe", "data"), (BENCHMARKS | OTHERS).items())
def test_a_recipe_reads_its_data_and_makes_its_model(recipe, data):
    config = load_config(path_of(recipe), [f"data_dir={SHARED_DATA / data}"])
    model = build_model(config, graph := build_graph(config))
    assert len(graph.triples(next(iter(model.scorers)), "test")) >= 1500


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the data sets")
@pytest.mark.parametrize(("name", "data"), FOR_AUTO.items())
def test_a_config_for_auto_reads_its_data_and_names_no_encoder(name, data):
    config = load_config(path_of(name), [f"data_dir={SHARED_DATA / data}"])
    assert not any(source.encoders for source in config.entities.values())
    assert len(build_graph(config).triples(next(iter(config.pairs)), "test")) >= 400


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the data sets")
def test_the_cora_recipe_tells_citations_from_random_pairs(tmp_path):
    """After a sixth of its training."""
    overrides = [f"data_dir={SHARED_DATA / 'cora'}", f"output={tmp_path}", "wandb.mode=disabled"]
    metrics = toy_trainer(path_of("cora"), *overrides, "train.epochs=2").train()
    assert metrics["valid"]["classification"]["auroc"] > 0.93


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the data sets")
def test_the_hetionet_recipe_holds_out_only_treatments():
    graph = build_graph(load_config(path_of("hetionet"), [f"data_dir={SHARED_DATA / 'hetionet'}"]))
    assert [pair for pair in graph.schema.pairs if len(graph.triples(pair, "test"))] == ["treats"]
