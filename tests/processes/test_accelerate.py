"""Accelerate runs the step, on two real processes launched with `--mixed_precision bf16`."""

import pickle
import sys
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from accelerate import Accelerator
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

import kglink
from kglink.support.hashing import seed_of, uniform
from tests.faults import history
from tests.fp16 import fp16_on_the_cpu
from tests.launch import launch
from tests.processes.cases import all_weights
from tests.toy import toy_trainer

MODULE = "tests.processes.test_accelerate"
events, reductions = [], []


class Wide(kglink.Encoder):
    """Its first layer fills a bucket of DDP's, so that the later ones are reduced apart from it."""

    def build(self, dim):
        self.first, self.second = nn.Linear(600, 600, bias=False), nn.Linear(600, dim)

    def forward(self, inputs):
        hidden = self.first(torch.sin(inputs["ids"][:, None] * torch.arange(600.0)))
        if hidden.requires_grad:
            events.append(("forward", hidden.dtype, DistributedDataParallel._active_ddp_module is not None))
            hidden.register_hook(self.between_the_layers)
        return self.second(hidden)

    def between_the_layers(self, gradient):
        events.append(("backward", sum(future.wait() is not None for future in reductions)))
        reductions.clear()


class Noisy(kglink.Encoder):
    """Has sparse gradients, and an input that changes with the step."""

    def build(self, dim):
        self.rows = nn.Embedding(13, dim, sparse=True)

    def step_inputs(self, entities, share, type):
        draws = uniform(entities.ids.numpy(), seed_of(share.seed, share.number, type))
        return {"gain": torch.tensor(draws[:, None]).float()}

    def forward(self, inputs):
        assert ("gain" in inputs) == self.training
        return self.rows(inputs["ids"]) * inputs.get("gain", 0.5)


class Recomputed(kglink.Encoder):
    def build(self, dim):
        self.rows, self.layer = nn.Embedding(13, dim), nn.Linear(dim, dim)

    def forward(self, inputs):
        rows = self.rows(inputs["ids"])
        return checkpoint(self.layer, rows, use_reentrant=True) if self.training else self.layer(rows)


class Thaw(kglink.Callback):
    def on_start(self, trainer):
        trainer.model.encoders["paper"]["text"].requires_grad_(False)

    def on_step(self, trainer):
        trainer.model.encoders["paper"]["text"].requires_grad_(trainer.step >= 2)


class Zero(kglink.Callback):
    def on_step(self, trainer):
        trainer.model.zero_grad()


def train(config, output, *overrides):
    trainer = toy_trainer(config, f"output={output}", "train.max_steps=8", *overrides)
    processes = trainer.train()["train"]["processes"]
    trainer.world.barrier()
    return {"processes": processes, "history": history(output), "weights": all_weights(trainer.model)}


def watched(config, output, *overrides):
    """What happens in one step, in order."""
    prepare, prepared = Accelerator.prepare, []

    def reduce(state, bucket):
        events.append(("bucket",))
        reductions.append(allreduce_hook(state, bucket))
        return reductions[-1]

    def recorded_prepare(self, *objects):
        prepared.extend(results := prepare(self, *objects))
        results[0].register_comm_hook(None, reduce)
        return results

    wide = [f"entities.author.encoders=[{MODULE}:Wide]", "entities.paper.encoders=[embedding]"]
    wide += ["entities.topic.encoders=[embedding]", "train.max_steps=1", "train.batch_size=48"]
    events.clear(), reductions.clear()
    with patch.object(Accelerator, "prepare", recorded_prepare):
        train(config, output, *wide, *overrides)
    return {"events": list(events), "prepared": [type(result).__name__ for result in prepared]}


def own_gradients(config):
    """A loop of one's own, with a decoder inside DDP that a process without triples does not use."""
    world, graph = kglink.World.launched(), toy_trainer(config).graph
    torch.manual_seed(0)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.rows, self.decoder = nn.Embedding(30, 600), nn.Linear(600, 600)
            self.unused = nn.Linear(1, 1)  # Or DDP warns on the process that uses all other weights.

        def forward(self, batch):
            vectors = {type: self.rows(attached.ids) for type, attached in batch.entities.items()}
            candidates = kglink.share_candidates(world, batch, vectors)["paper"]
            queries = vectors["author"][batch.pairs["wrote"][:, 0]]
            return ((self.decoder(queries) if len(queries) else queries) @ candidates.T).logsumexp(1).sum()

    model = Model()
    wrapped = DistributedDataParallel(model, find_unused_parameters=True) if world.size > 1 else model
    last = lambda step, rank, processes: slice(None if rank == processes - 1 else 0)  # noqa: E731
    sampler = kglink.Sampler(graph, 40, rank=world.rank, processes=world.size, divide=last)
    for batch in DataLoader(sampler, batch_size=None, collate_fn=kglink.Collate(graph)):
        (wrapped(batch) * world.size / 40).backward()
    return [weight.grad for weight in model.parameters()]


def exact_cases(config, folder):
    odd = f"entities.author.encoders=[embedding, {MODULE}:Noisy, {MODULE}:Recomputed]"
    found = {
        "own": own_gradients(config),
        "plain": train(config, folder / "plain"),
        "zeroed": train(config, folder / "zeroed", f"callbacks=[{MODULE}:Zero]"),
        "odd": train(config, folder / "odd", odd, "train.accumulation=2", f"callbacks=[{MODULE}:Thaw]"),
    }
    with fp16_on_the_cpu(scale=2.0**19):
        found["overflowing"] = train(config, folder / "overflowing", "train.clip=1")
    with fp16_on_the_cpu(scale=64.0):
        found["fp16"] = train(config, folder / "fp16", "train.accumulation=2")
    return found


@pytest.fixture(scope="module")
def launched(toy_config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("accelerate")
    result = launch(["-m", MODULE, toy_config, folder], 2, options=["--mixed_precision", "bf16"])
    found = [pickle.loads((folder / f"{rank}.pickle").read_bytes()) for rank in range(2)]
    assert [own["plain"]["processes"] for own in found] == [2, 2]
    return found, result.stderr


@pytest.fixture(scope="module")
def alone(toy_config, tmp_path_factory):
    return exact_cases(toy_config, tmp_path_factory.mktemp("alone"))


def test_the_model_its_optimizer_and_its_scheduler_are_prepared(launched):
    expected = ["DistributedDataParallel", "AcceleratedOptimizer", "AcceleratedScheduler"]
    assert [own["auto"]["prepared"] for own in launched[0]] == [expected] * 2


def test_a_bucket_is_reduced_while_the_backward_pass_still_runs(launched):
    for own in launched[0]:
        assert own["auto"]["events"][1:] == [("bucket",), ("backward", 1), ("bucket",)]


def test_micro_batches_are_reduced_once_with_the_last(launched):
    for own in launched[0]:
        events = [event for event in own["accumulated"]["events"] if event[0] != "forward"]
        assert events == [("backward", 0), ("backward", 0), ("bucket",), ("backward", 1), ("bucket",)]


def test_a_custom_encoder_runs_inside_ddp_in_the_precision_that_the_run_names(launched):
    found, printed = launched
    for own in found:
        assert own["auto"]["events"][0] == ("forward", torch.bfloat16, True)
        assert own["accumulated"]["events"][0] == ("forward", torch.float32, True)
    assert printed.count("2 process(es) on cpu in bf16, set by --mixed_precision") == 1
    assert "find_unused_parameters" not in printed
    assert "in fp32, set by train.precision, which overrides --mixed_precision" in printed


@pytest.mark.parametrize(("case", "expected"), [("zeroed", "plain"), ("odd", "odd")])
def test_unusual_encoders_and_callbacks_give_the_run_of_one_process(launched, alone, case, expected):
    for own in launched[0]:
        torch.testing.assert_close(own[case]["weights"], alone[expected]["weights"], atol=2e-4, rtol=1e-3)


def test_scaled_gradients_give_about_the_run_in_fp32(launched, alone):
    for key in ("loss", "gradient_norm"):
        found, expected = (
            [line[key] for line in run["history"]] for run in (launched[0][0]["fp16"], alone["plain"])
        )
        assert found != expected and found[:3] == pytest.approx(expected[:3], rel=0.05)


def test_all_processes_skip_the_steps_that_overflow(launched):
    first, second = (own["overflowing"] for own in launched[0])
    skipped = [line["gradient_norm"] is None for line in first["history"]]
    assert skipped[0] and not all(skipped)
    torch.testing.assert_close(first["weights"], second["weights"], atol=0, rtol=0)
    assert all(weight.isfinite().all() for weight in first["weights"].values())


def test_shared_candidates_give_a_loop_of_ones_own_the_gradients_of_one_process(launched, alone):
    for own in launched[0]:
        torch.testing.assert_close(own["own"], alone["own"], atol=1e-4, rtol=1e-3)


def main(config, folder):
    found = exact_cases(config, folder)
    found["auto"] = watched(config, folder / "auto", "train.precision=auto")
    found["accumulated"] = watched(config, folder / "accumulated", "train.accumulation=3")
    (folder / f"{kglink.World.launched().rank}.pickle").write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    # In the module where the config finds its classes.
    import_module(MODULE).main(sys.argv[1], Path(sys.argv[2]))
