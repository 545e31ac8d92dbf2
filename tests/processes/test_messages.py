"""Message passing on 1, 2 and 3 real processes."""

import pickle
import shutil
from pathlib import Path

import pytest
import torch

from tests.faults import fault
from tests.launch import launch
from tests.linked_toy import write_linked
from tests.toy import toy_trainer

each_count = pytest.mark.parametrize("processes", [1, 2, 3])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`runs[processes][rank][case]`."""
    config, found = write_linked(tmp_path_factory.mktemp("linked")), {}
    with pytest.raises(ZeroDivisionError):
        toy_trainer(config, fault("error", 6)).train()
    for processes in (1, 2, 3):
        folder = tmp_path_factory.mktemp(f"messages-on-{processes}")
        shutil.copytree(config.parent / "run", folder / "resumed")
        launch([Path(__file__).with_name("linked_cases.py"), config, folder], processes)
        found[processes] = [pickle.loads((folder / f"{n}.pickle").read_bytes()) for n in range(processes)]
        for process in found[processes]:
            assert process["processes"] == process["plain"]["metrics"]["train"]["processes"] == processes
    return found


@each_count
@pytest.mark.parametrize(
    ("case", "like"),
    [("plain", "plain"), ("pieces", "plain"), ("resumed", "plain"), ("one has all", "one has all")],
)
def test_the_processes_the_pieces_and_a_resume_change_no_loss_weight_or_rank(runs, processes, case, like):
    expected = runs[1][0][like]
    for found in (process[case] for process in runs[processes]):
        losses = [[line["loss"] for line in run["history"]] for run in (found, expected)]
        assert len(losses[0]) == 14 and losses[0] == pytest.approx(losses[1], rel=2e-4)
        assert len(found["steps"]) == (10 if case == "resumed" else 14)
        torch.testing.assert_close(found["weights"], expected["weights"], atol=2e-4, rtol=1e-3)
        torch.testing.assert_close(found["ranks"], expected["ranks"])


@each_count
@pytest.mark.parametrize("case", ["plain", "pieces"])
def test_the_raw_gradients_are_those_of_one_process(runs, processes, case):
    """The optimisers would hide a wrong scale."""
    for number in (0, 6):  # The first step, and one with a single triple.
        expected = runs[1][0]["plain"]["steps"][number]["gradients"]
        assert any("stack" in name and gradient.any() for name, gradient in expected.items())
        for process in runs[processes]:
            torch.testing.assert_close(
                process[case]["steps"][number]["gradients"], expected, atol=1e-4, rtol=1e-3
            )


def test_some_processes_had_nothing_to_encode(runs):
    batches = [step["batch"] for process in runs[3] for step in process["one has all"]["steps"]]
    assert any(not any(len(own.ids) for own in batch.entities.values()) for batch in batches)


@each_count
def test_each_way_to_encode_the_catalogue_gives_the_plain_vectors(runs, processes):
    for process in runs[processes]:
        for found in process["vectors"].values():
            torch.testing.assert_close(found, process["vectors"]["plain"])
            torch.testing.assert_close(found, runs[1][0]["vectors"]["plain"], atol=1e-3, rtol=1e-3)
