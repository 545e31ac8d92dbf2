"""Links that come after training: how well new users are served, and how long adding takes."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import yaml

import kglink
from benchmarks.running import CORES, SCRIPTS, call, launch, serve, train, write_config
from benchmarks.scale import Peaks

RECIPES = SCRIPTS.parent / "configs"
K, PENALTIES = 20, (30, 100, 300, 1000)
ENTITIES, TRIPLES, RELATIONS, ADDED, ROUNDS = 1_000_000, 1_000_000, 20, 10, 5


def measure_new_users(folder: Path, wn18rr: Path) -> dict[str, Any]:
    data = wn18rr.with_name("movielens")
    settings = f"data_dir={data}", f"output={folder / 'run'}", "wandb.mode=disabled"
    launch(CORES, "-m", "kglink", "train", RECIPES / "movielens-new-users.yaml", *settings)
    return call("changes", "new_users", folder=folder, data=data, threads=CORES)


def new_users(folder: str, data: str, split: str = "test") -> dict[str, Any]:
    """The users whom the model lacks are split as in `movielens.yaml`. Their earlier links are added."""
    recipe = yaml.safe_load((RECIPES / "movielens.yaml").read_text())
    graph = kglink.Graph.from_tables(recipe["entities"], recipe["pairs"], data_dir=data)
    users, films = (np.array(graph.entities[type].ids.to_pylist()) for type in ("user", "film"))
    model = kglink.LinkPredictor.from_pretrained(Path(folder, "run"))
    is_new = model.graph.entities["user"].find(pa.array(users)) < 0
    earlier = ["train", "valid"] if split == "test" else ["train"]
    links, times = (
        np.concatenate([read("likes", s) for s in earlier]) for read in (graph.triples, graph.times)
    )
    own = is_new[links[:, 0]]
    table = pa.table({"head": users[links[own, 0]], "tail": films[links[own, 2]], "time": times[own]})
    pyarrow.csv.write_csv(table, Path(folder, "links.csv"))
    model.add_triples(Path(folder, "links.csv"))

    answers = matrix_of(graph, split)
    asked = np.flatnonzero(is_new & answers.any(1))
    found = {"users": len(asked), "added_links": len(table)}
    for name, first_stage in (("recall", False), ("recall_of_first_stage", True)):
        queries = [(user, None) for user in users[asked].tolist()]
        rows = model.predict_many(queries, top_k=K, hide=earlier, first_stage=first_stage)
        lists = graph.entities["film"].find(pa.array([row["tail"] for row in rows])).reshape(-1, K)
        found[name] = recall(lists, answers[asked])

    def by_ease(history: np.ndarray, later: np.ndarray, users: np.ndarray, penalty: float) -> float:
        users = users[later[users].any(1)]
        return recall(ease(history, penalty)[users], later[users])

    first, second = matrix_of(graph, "train"), matrix_of(graph, "valid")
    penalty = max(PENALTIES, key=lambda own: by_ease(first, second, np.flatnonzero(~is_new), own))
    history = matrix_of(graph, *earlier)
    found |= {"ease_penalty": penalty, "ease_recall": by_ease(history, answers, asked, penalty)}
    return found | {"ease_recall_of_all_users": by_ease(history, answers, np.arange(len(users)), penalty)}


def matrix_of(graph: kglink.Graph, *splits: str) -> np.ndarray:
    likes = np.zeros((graph.schema.entities["user"], graph.schema.entities["film"]), bool)
    for split in splits:
        likes[tuple(graph.triples("likes", split)[:, ::2].T)] = True
    return likes


def ease(likes: np.ndarray, penalty: float) -> np.ndarray:
    """Each user's K best films, by EASE (Steck 2019) as fitted to all these links, the new users' too."""
    x = likes.astype(np.float64)
    # With few users, Woodbury's identity gives the products with the inverse of the films' Gram matrix.
    solved = np.linalg.solve(x @ x.T + penalty * np.eye(len(x)), x)
    diagonal = (1 - (x * solved).sum(0)) / penalty
    return np.argsort(np.where(likes, np.inf, solved / diagonal), axis=1, kind="stable")[:, :K]


def recall(lists: np.ndarray, answers: np.ndarray) -> float:
    return round(float((np.take_along_axis(answers, lists, 1).sum(1) / answers.sum(1)).mean()), 4)


def measure_adding(folder: Path, wn18rr: Path) -> dict[str, Any]:
    random, found = np.random.default_rng(0), {}
    columns = [random.integers(count, size=TRIPLES) for count in (ENTITIES, RELATIONS, ENTITIES, 1000)]
    pyarrow.parquet.write_table(pa.table({"id": np.arange(ENTITIES)}), folder / "entities.parquet")
    table = pa.table(columns, names=["head", "relation", "tail", "time"])
    pyarrow.parquet.write_table(table, folder / "links.parquet")
    cases = {"first stage": {}, "both stages": {}, "both stages, with times": {"time": "time"}}
    for name, settings in cases.items():
        split = {"valid": 0.001, "test": 0.001} | ({"by": "time"} if settings else {})
        pair = {"head": "e", "tail": "e", "file": "links.parquet", "split": split, **settings}
        config = {"entities": {"e": {"file": "entities.parquet"}}, "pairs": {"links": pair}, "dim": 64}
        train(1, write_config(folder, config | {"train": {"max_steps": 10, "eval_sample": 2}}))
        found[name] = call("changes", "adding", folder=folder, threads=CORES, both=name != "first stage")
    return found


def adding(folder: str, both: bool) -> dict[str, Any]:
    """Random links teach the trees nothing, so here the evidence is only gathered for a shortlist."""
    from kglink.prediction.requests.moment import at_moment
    from kglink.ranking.evidence.kinds import KINDS, chosen_sources
    from kglink.ranking.second_stage.shortlists import Shortlister

    model, peaks = kglink.LinkPredictor.from_pretrained(Path(folder, "run")), Peaks()
    pair, seconds = model.schema.pairs["links"], []
    sources = [own.fit(model.graph, model.world, pair) for own in chosen_sources(KINDS, model.graph) if both]

    def ask(head: str) -> None:
        if not both:
            model.predict(head, "0")
            return
        with model.catalogue() as catalogue:
            given = np.array([model.schema.entities["e"] - 1])
            Shortlister(at_moment(catalogue), pair, "tail", sources, 200)(given, given * 0)

    ask("0")
    for round in range(ROUNDS):
        marks = [time.perf_counter()]
        with peaks.of("adding"):
            model.add_triples([(f"new {round}", "0", str(ADDED * round + n)) for n in range(ADDED)])
        for _ in range(2):
            marks.append(time.perf_counter())
            ask(f"new {round}")
        seconds.append(np.diff([*marks, time.perf_counter()]))
    medians = np.median(seconds, 0).round(3).tolist()
    return dict(zip(("add_seconds", "next_answer", "later_answer"), medians, strict=True)) | peaks.found


if __name__ == "__main__":
    serve(new_users, adding)
