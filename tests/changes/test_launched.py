"""Time, lists and new links on 2 and 3 processes as on one. This file is also the script that they run."""

import json
import sys
from pathlib import Path

import pytest

import kglink
from tests.changes.shop import END, TEST, day, write_shop
from tests.launch import launch
from tests.toy import WORDS, toy_trainer

LINKS = [
    *(("new", "likes", f"i{n}") for n in (1, 4, 7)),
    ("u3", "buys", "fresh", day(END)),
    ("late", "buys", "i2"),
]
QUERIES = [("new", "likes", None), ("late", "buys", None), (None, "buys", "fresh"), ("u59", "buys", None)]


def answers_of(model):
    found = {"metrics": model.evaluate(), "text": model.predict_text(WORDS[0], "buys", side="head")}
    model.add_triples(LINKS)
    for name, options in {"now": {}, "then": {"as_of": day(TEST)}, "hide": {"hide": "train"}}.items():
        found[name] = list(model.predict_many(QUERIES, **options))
    return found | {"similar": model.similar("new"), "why": model.explain("late", "buys", "i2")}


def main(run, config):
    folder = Path(config).parent
    trained = toy_trainer(config).train()
    model = kglink.LinkPredictor.from_pretrained(run, distributed=True)
    found = {"processes": model.world.size, "trained": trained, "answers": answers_of(model)}
    model.save_pretrained(folder / "grown")
    (folder / f"{model.world.rank}.json").write_text(json.dumps(found))


@pytest.mark.parametrize("processes", [2, 3])
def test_any_number_of_processes_gives_the_same(shop, shop_run, tmp_path, processes):
    launch([__file__, shop_run, write_shop(tmp_path)], processes)
    wanted, one = (
        json.loads(json.dumps(answers_of(shop))),
        json.loads((shop_run / "metrics.json").read_text()),
    )
    for rank in range(processes):
        found = json.loads((tmp_path / f"{rank}.json").read_text())
        assert found["processes"] == processes and found["answers"] == wanted
    test = found["trained"]["test"]
    assert (
        test["baselines"] == one["test"]["baselines"]
        and test["lists"]["queries"] == one["test"]["lists"]["queries"]
    )
    assert test["first_stage"]["mrr"] == pytest.approx(one["test"]["first_stage"]["mrr"], abs=1e-3)
    assert test["mrr"] == pytest.approx(one["test"]["mrr"], abs=0.02)  # A rounding can move a tree's split.
    assert (
        list(kglink.LinkPredictor.from_pretrained(tmp_path / "grown").predict_many(QUERIES)) == wanted["now"]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
