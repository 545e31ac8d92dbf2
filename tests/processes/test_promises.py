"""1, 2 and 3 real processes, and two machines, against each other and against a plain reference."""

import pickle
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from kglink.build import build_graph
from kglink.config import load_config
from kglink.support.hashing import seed_of
from tests.launch import launch
from tests.processes.cases import CASES
from tests.reference import Reference
from tests.toy import TRAINING_TRIPLES, toy_trainer, write_toy

SCRIPT = Path(__file__).with_name("cases.py")
each_case = pytest.mark.parametrize("case", CASES)
each_count = pytest.mark.parametrize("processes", [1, 2, 3])


@pytest.fixture(scope="module")
def config(tmp_path_factory, transformer_folder):
    path = write_toy(tmp_path_factory.mktemp("toy"), transformer_folder)
    header, *rows = (path.parent / "wrote-train.csv").read_text().splitlines(keepends=True)
    for number, part in enumerate([rows[:1], rows[1:38], rows[38:]]):
        (path.parent / f"wrote-part-{number}.csv").write_text(header + "".join(part))
    return path


@pytest.fixture(scope="module")
def graph(config):
    return build_graph(load_config(config))


def read(folder, processes):
    found = [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(processes)]
    assert [process["processes"] for process in found] == [processes] * processes
    return found


@pytest.fixture(scope="module")
def runs(config, tmp_path_factory):
    """`runs[processes][rank][case]`. Each launch starts with an empty cache."""
    found = {}
    for processes in (1, 2, 3):
        folder = tmp_path_factory.mktemp(f"on-{processes}")
        launch([SCRIPT, config, folder], processes, KGLINK_CACHE=str(folder / "cache"))
        found[processes] = read(folder, processes)
    return found


@pytest.fixture(scope="module")
def model(config):
    trainer = toy_trainer(config)
    trainer.model.build()
    return trainer.model


def steps_of(run, case):
    """For each step, what each process saw of it."""
    return list(zip(*(process[case]["steps"] for process in run), strict=True))


def triples_of(graph, batch):
    return [
        (name, int(batch.entities[pair.head].ids[h]), int(r), int(batch.entities[pair.tail].ids[t]), float(w))
        for name, pair in graph.schema.pairs.items()
        for (h, r, t), w in zip(
            batch.pairs[name], batch.extras[name].get("weight", torch.ones(99)), strict=False
        )
    ]


def triples_of_step(graph, step):
    return sorted(triple for process in step for triple in triples_of(graph, process["batch"]))


def candidates_of(batch):
    return {type: sorted(pool.ids.tolist()) for type, pool in batch.pools.items()}


def assert_same_run(found, expected):
    assert [s["loss"] for s in found["steps"]] == pytest.approx(
        [s["loss"] for s in expected["steps"]], rel=2e-4
    )
    torch.testing.assert_close(found["weights"], expected["weights"], atol=2e-4, rtol=1e-3)
    metrics, other = (dict(run["metrics"]["test"]) for run in (found, expected))
    errors = [some.pop("matching", {}).get("calibration_error", 0) for some in (metrics, other)]
    assert metrics == other and errors[0] == pytest.approx(errors[1], abs=1e-4)


@each_case
@each_count
def test_a_process_gets_only_the_entities_that_it_needs(runs, graph, case, processes):
    for step in steps_of(runs[processes], case):
        provided = {type: [] for type in step[0]["batch"].pools}
        for process in step:
            batch, needed = process["batch"], {type: set() for type in graph.schema.entities}
            for name, head, _, tail, _ in triples_of(graph, batch):
                needed[graph.schema.pairs[name].head].add(head)
                needed[graph.schema.pairs[name].tail].add(tail)
            for type, pool in batch.pools.items():
                provided[type] += batch.entities[type].ids[pool.provided].tolist()
                needed[type] |= set(batch.entities[type].ids[pool.provided].tolist())
            assert {t: e.ids.tolist() for t, e in batch.entities.items()} == {
                t: sorted(n) for t, n in needed.items()
            }
        for process in step:
            assert {type: pool.ids.tolist() for type, pool in process["batch"].pools.items()} == provided
        assert all(len(set(ids)) == len(ids) for ids in provided.values())


@each_case
@pytest.mark.parametrize("processes", [2, 3])
def test_the_number_of_processes_changes_no_step_loss_weight_or_metric(runs, graph, case, processes):
    for step, alone in zip(steps_of(runs[processes], case), steps_of(runs[1], case), strict=True):
        assert triples_of_step(graph, step) == triples_of_step(graph, alone)
        assert candidates_of(step[0]["batch"]) == candidates_of(alone[0]["batch"])
    for process in runs[processes]:
        assert_same_run(process[case], runs[1][0][case])
        assert process[case]["metrics"]["train"]["processes"] == processes


@each_case
@each_count
def test_every_triple_is_used_once_an_epoch(runs, graph, case, processes):
    expected = sorted(
        (name, *row) for name in graph.schema.pairs for row in graph.triples(name, "train").tolist()
    )
    epochs, epoch = [], []
    for step in steps_of(runs[processes], case):
        epoch += [triple[:4] for triple in triples_of_step(graph, step)]
        if step[0]["batch"].next.position == 0:
            epochs, epoch = [*epochs, epoch], []
    assert [sorted(epoch) for epoch in epochs] == [expected, expected]
    assert epochs[0] != epochs[1]
    assert runs[processes][0][case]["metrics"]["train"]["triples"] == 2 * TRAINING_TRIPLES


def test_the_toy_has_empty_shares_and_a_pair_that_some_processes_lack(runs, graph):
    steps = steps_of(runs[3], "plain")
    assert sorted(len(triples_of(graph, process["batch"])) for process in steps[6]) == [0, 0, 1]
    assert any(0 < sum(len(p["batch"].pairs["advises"]) > 0 for p in step) < 3 for step in steps)


@each_count
@pytest.mark.parametrize("case", ["plain", "pieces"])
@pytest.mark.parametrize("number", [1, 7])
def test_raw_gradients_equal_a_plain_reference(runs, graph, model, processes, case, number):
    step = steps_of(runs[processes], case)[number - 1]
    reference = Reference(model, step[0]["weights"])
    loss = reference.loss(
        triples_of_step(graph, step), candidates_of(step[0]["batch"]), number, n3=0.05, l2=0.01
    )
    loss.backward()
    assert all(table.grad.any() for table in reference.tables.values() if number == 1)
    for process in step:
        assert process["loss"] == pytest.approx(loss.item(), rel=1e-4, abs=1e-5)
        torch.testing.assert_close(process["gradients"], reference.gradients(), atol=2e-5, rtol=1e-3)


@each_count
def test_ranks_equal_a_brute_force_ranking(runs, model, processes):
    for process in runs[processes]:
        found = process["plain"]
        reference = Reference(model, found["weights"])
        expected = {key: reference.ranks(*key, "test") for key in found["ranks"]}
        assert {key: ranks.tolist() for key, ranks in found["ranks"].items()} == expected
        ranks, metrics = np.concatenate(list(expected.values())), found["metrics"]["test"]
        assert (metrics["queries"], metrics["by_pair"]["about"]["queries"]) == (2 * 6 + 9 + 2 * 3, 9)
        assert metrics["mrr"] == pytest.approx(np.mean(1 / ranks))
        assert metrics["hits@3"] == pytest.approx(np.mean(ranks <= 3))


@each_count
def test_mined_negatives_are_the_hardest_wrong_candidates_and_reach_the_batch(runs, graph, model, processes):
    rounds = runs[processes][-1]["mined"]["mined"]
    assert [found["step"] for found in rounds] == [0, 5, 10]
    reference, lists = Reference(model, rounds[1]["weights"]), {}
    for (pair, side), (codes, candidates) in rounds[1]["lists"].items():
        for code, found in zip(codes.tolist(), candidates.tolist(), strict=True):
            query = (pair, side, *divmod(code, len(graph.schema.pairs[pair].relations)))
            scores, known = reference.scores(*query), reference.answers(*query, ["train"])
            hardest = sorted(set(range(len(scores))) - known, key=lambda id, s=scores: (-s[id], id))
            lists[query] = [id for id in found if id >= 0]
            assert lists[query] == hardest[1:3]
    for step in steps_of(runs[processes], "mined")[5:10]:
        expected = {}
        for name, head, relation, tail, _ in triples_of_step(graph, step):
            for side in (pair := graph.schema.pairs[name]).sides:
                ids = lists[name, side, head if side == "tail" else tail, relation]
                expected.setdefault(pair.answer_type(side), set()).update(ids)
        assert candidates_of(step[0]["batch"]) == {type: sorted(ids) for type, ids in expected.items()}


@each_count
def test_mining_a_stream_leaves_out_its_answers(runs, graph, processes):
    codes, candidates = runs[processes][0]["together"]["mined"][-1]["lists"]["wrote", "tail"]
    lists = dict(zip(codes.tolist(), candidates.tolist(), strict=True))
    assert all(tail not in lists[2 * head + r] for head, r, tail in graph.triples("wrote", "train").tolist())
    assert ((candidates >= 0).sum(axis=1) == 1).all()


@each_count
def test_a_catalogue_is_in_order_and_each_distinct_input_is_encoded_once(runs, processes):
    for size in (1, 2, 5, 103):
        values = torch.arange(size) * 7.0 % 60
        vectors, encoded = zip(*(process["catalogues"][size] for process in runs[processes]), strict=True)
        assert all(torch.equal(found, torch.stack([values, 2 * values], 1)) for found in vectors)
        assert sorted(value for own in encoded for value in own) == sorted(set(values.tolist()))
    assert all(abs(len(own) - 60 / processes) <= 4 for own in encoded)


@each_count
def test_a_token_budget_fills_steps_by_cost_and_a_rule_divides_them(runs, graph, processes):
    sizes = [len(triples_of_step(graph, step)) for step in steps_of(runs[processes], "tokens")]
    assert len(set(sizes[:3])) > 1 and sizes[0] != 16
    for step in steps_of(runs[processes], "rule"):
        assert [bool(triples_of(graph, p["batch"])) for p in step] == [False] * (processes - 1) + [True]
    assert_same_run(runs[processes][0]["rule"], runs[1][0]["tokens"])


@each_count
def test_pieces_give_the_same_run(runs, processes):
    assert_same_run(runs[processes][0]["pieces"], runs[1][0]["plain"])


@each_count
@pytest.mark.parametrize(("case", "side", "column"), [("by_head", "head", 1), ("by_tail", "tail", 3)])
def test_a_group_goes_to_one_process_and_is_encoded_once(runs, graph, processes, case, side, column):
    places = {}
    for number, step in enumerate(steps_of(runs[processes], case)):
        for rank, process in enumerate(step):
            batch = process["batch"]
            assert process["texts"] == len(batch.entities["paper"].ids) + len(batch.entities["topic"].ids)
            for triple in triples_of(graph, batch):
                group = getattr(graph.schema.pairs[triple[0]], side), triple[column]
                places.setdefault((group, batch.next.epoch - (batch.next.position == 0)), set()).add(
                    (number, rank)
                )
    assert Counter(map(len, places.values())).keys() == {1}


@each_count
def test_a_frozen_transformer_reads_each_distinct_text_once_in_the_whole_job(runs, graph, processes):
    texts = [{*graph.entities["paper"].texts(["title"])}, {*graph.entities["topic"].texts(["label"])}]
    assert sum(process["frozen"]["texts"] for process in runs[processes]) == sum(map(len, texts)) < 37


@each_count
def test_a_table_is_drawn_and_read_once_and_is_the_same_on_any_number(runs, processes):
    tables, alone = [process["table"] for process in runs[processes]], runs[1][0]["table"]
    generators = [torch.Generator().manual_seed(seed_of(5, start)) for start in range(0, 23, 4)]
    expected = torch.cat([torch.randn(4, 2, generator=generator) for generator in generators])[:23]
    assert all(table["rows"].equal(expected) and table["loaded"].equal(expected) for table in tables)
    assert tables[0]["files"] == alone["files"] and len(alone["files"]) == 5
    assert [table["drawn"] for table in tables] == [6 // processes] * processes
    assert [table["read"] for table in tables] == [len(range(n, 5, processes)) for n in range(processes)]


@each_count
def test_results_are_whole_within_a_prepared_loader(runs, processes):
    assert all(process["nested"] == list(range(0, 90, 10)) for process in runs[processes])


@each_count
def test_the_history_has_each_step_with_a_figure_for_each_process(runs, processes):
    history, alone = runs[processes][0]["plain"]["history"], runs[1][0]["plain"]["history"]
    assert [record["step"] for record in history] == list(range(1, 15))
    assert [record["step"] for record in history if "valid" in record] == [7, 14]
    for record, expected in zip(history, alone, strict=True):
        assert len(record["share"]) == len(record["waiting"]) == len(record["memory_mb"]) == processes
        assert sum(record["share"]) == pytest.approx(1)
        assert record["loss_by_relation"] == pytest.approx(expected["loss_by_relation"], rel=1e-3, abs=1e-4)


def launch_two_machines(args, folders, check=True):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = ["--main_process_ip", "127.0.0.1", "--main_process_port", str(free.getsockname()[1])]

    def machine(rank):
        options = ["--num_machines", "2", "--machine_rank", str(rank), *address]
        cache = str(folders[rank] / "cache")
        return launch(args, 2, folders[rank], options, check, KGLINK_CACHE=cache, GLOO_SOCKET_IFNAME="lo")

    with ThreadPoolExecutor() as pool:
        return list(pool.map(machine, range(2)))


def test_two_machines_with_caches_of_their_own_give_the_same_run(runs, config, tmp_path, tmp_path_factory):
    machines = [tmp_path_factory.mktemp("machine") for _ in range(2)]
    launch_two_machines([SCRIPT, config, tmp_path, "plain", "frozen", "mined"], machines)
    for process in read(tmp_path, 2):
        for case in ("plain", "frozen", "mined"):
            assert_same_run(process[case], runs[1][0][case])
    assert all((machine / "cache" / "graphs").is_dir() for machine in machines)


def test_machines_that_do_not_share_the_output_are_refused(tmp_path, tmp_path_factory):
    machines = [tmp_path_factory.mktemp("machine") for _ in range(2)]
    for result in launch_two_machines(
        ["-m", "kglink", "train", write_toy(tmp_path), "output=own"], machines, False
    ):
        assert result.returncode and "own must be one folder that all machines share" in result.stderr
