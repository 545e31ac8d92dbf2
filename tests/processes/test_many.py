"""More processes than queries."""

import json
from pathlib import Path

import numpy as np
import torch

import kglink
from tests.launch import launch


def ranks_of_nine_queries(folder):
    world = kglink.World.launched()
    files = {"head": "item", "tail": "item", "train": "train.tsv", "test": "test.tsv", "predict": "tail"}
    graph = kglink.Graph.from_tables({"item": {}}, {"next": files}, data_dir=folder)
    values = {
        "x": np.random.default_rng(0).normal(size=(graph.schema.entities["item"], 4)).astype(np.float32)
    }
    torch.manual_seed(0)
    decoder = kglink.DistMult()
    decoder.build(2, 4)
    vectors = kglink.encode_catalogue(lambda rows: rows["x"], values, world)
    evaluation = kglink.evaluate(kglink.Catalogue(graph, {"item": vectors}, {"next": decoder}))
    return {"processes": world.size, "ranks": evaluation.results[0].ranks.tolist()}


def test_nine_queries_on_ten_processes_give_nine_results(tmp_path):
    for name, step in (("train", 1), ("test", 3)):
        (tmp_path / f"{name}.tsv").write_text("".join(f"e{n}\tr\te{n + step}\n" for n in range(9)))
    alone = ranks_of_nine_queries(tmp_path)
    launch([__file__], 10, cwd=tmp_path)
    assert len(alone["ranks"]) == 9
    assert json.loads((tmp_path / "found.json").read_text()) == alone | {"processes": 10}


if __name__ == "__main__":
    found = ranks_of_nine_queries(Path.cwd())
    if kglink.World.launched().is_main:
        Path("found.json").write_text(json.dumps(found))
