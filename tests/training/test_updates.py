"""From gradients to weights: clipping, fp16's scale, micro-batches, and a user's optimiser and scheduler."""

import math
import shutil
from functools import partial
from itertools import pairwise

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau

import kglink
from kglink.distributed.accelerator import accelerator_for
from kglink.distributed.sharded import load_tensors
from kglink.model.calls import ANCHOR, Call
from kglink.model.encoders.base import Encoded
from kglink.training.accumulation import accumulate, cut
from kglink.training.gradients import Gradients
from kglink.training.objective import Objective
from kglink.training.optimizer import FLOOR, Optimizers
from kglink.training.run.optimizer_files import load_optimizers, save_optimizers
from kglink.training.setup import make_sampler
from tests.faults import Fault, assert_same_run, checkpoints, history
from tests.toy import tiny_transformer, toy_trainer, write_toy


def placed(config, *overrides):
    trainer = toy_trainer(config, *overrides)
    trainer.model.build()
    trainer.model.place(kglink.World())
    return trainer.model.train(), trainer.args


def with_gradients(config, *overrides, scaler=None):
    model, args = placed(config, *overrides)
    gradients = Gradients(model)
    gradients.zero()
    for weight in gradients.weights.values():
        weight.grad.fill_(0.5)
    for table in gradients.tables.values():
        table.fetch(torch.tensor([1, 4])).grad = torch.full((2, 16), 3.0)
    return gradients, Optimizers(gradients, args, scaler)


def test_clipping_counts_table_rows_and_updates_only_those(toy_config, monkeypatch):
    monkeypatch.setattr("kglink.training.gradients.LONGEST_DOT", 20)
    gradients, optimizers = with_gradients(toy_config, "train.clip=2", "train.learning_rate.tables=0.25")
    key, table = next(iter(gradients.tables.items()))
    before, reduced = table.rows.local.clone(), gradients.reduce(torch.tensor(1.0))
    dense = sum(weight.numel() for weight in gradients.weights.values())
    assert reduced.norm == pytest.approx(math.sqrt(0.25 * dense + 3 * 32 * 9))
    optimizers.step(optimizers.dense, reduced, 1, 1.0)
    expected = torch.zeros_like(before)
    expected[[1, 4]] = 0.25 / math.sqrt(1 + FLOOR)
    torch.testing.assert_close(before - table.rows.local, expected)
    squares = optimizers.table_squares[key].local[4].tolist()
    assert squares == pytest.approx([(3 * 2 / reduced.norm) ** 2] * 16)


def test_an_overflow_in_a_table_alone_skips_the_step_and_halves_the_scale(toy_config):
    scaler = torch.amp.GradScaler("cpu", init_scale=1024.0)
    scaler.scale(torch.ones(()))
    gradients, optimizers = with_gradients(toy_config, scaler=scaler)
    next(iter(gradients.tables.values())).fetched[0][1].grad[0, 0] = torch.inf
    tensors = [*gradients.weights.values(), *(table.rows.local for table in gradients.tables.values())]
    before = [tensor.clone() for tensor in tensors]
    optimizers.step(optimizers.dense, gradients.reduce(torch.tensor(1.0), scaler), 1, 1.0)
    assert all(map(torch.equal, before, tensors)) and scaler.get_scale() == 512


def test_a_resume_in_fp16_keeps_a_scale_or_begins_with_one(runs, tmp_path):
    model, args = placed(runs.config)

    def resumed_after(scaler):
        save_optimizers(Optimizers(Gradients(model), args, scaler), tmp_path)
        new = torch.amp.GradScaler("cpu", init_scale=4096.0)
        load_optimizers(Optimizers(Gradients(model), args, new), tmp_path)
        return new.get_scale()

    assert resumed_after(None) == 4096
    assert resumed_after(torch.amp.GradScaler("cpu", init_scale=64.0)) == 64


def test_micro_batches_replay_the_same_dropout(tmp_path):
    model, args = placed(write_toy(tmp_path, tiny_transformer(tmp_path / "bert", dropout=0.3)))
    batch, objective = model.collate()(next(iter(make_sampler(model, args)))), Objective(model)
    Gradients(model).zero()
    with accelerator_for(kglink.World.launched(), "fp32") as accelerator:
        accumulate(accelerator, model, objective, batch, 3)

    # The same micro-batches with their graphs kept, as if there were room for all of them.
    micro_batches, encoded = cut(model, batch, 3), {}
    parts = [model(batch, micro_batch) for micro_batch in micro_batches]
    for call in batch.per_step:
        vectors = torch.cat([part[call].vectors for part in parts if call in part])
        runs = [torch.from_numpy(own.rows[call]) for own in micro_batches if own.rows.get(call) is not None]
        encoded[call] = Encoded(vectors[torch.cat(runs).argsort()] if runs else vectors)
    weight = model.encoders["paper"]["text"].backbone.get_input_embeddings().weight
    loss, _ = objective.loss(batch, *objective.exchange(batch, encoded))
    torch.testing.assert_close(weight.grad, torch.autograd.grad(loss, weight)[0].to_dense())
    text = Call("paper", "text")
    assert ANCHOR not in parts[0] and all(text in part for part in parts)
    assert not torch.allclose(model(batch)[text].vectors, encoded[text].vectors, atol=0.01)


class Counting(torch.optim.SGD):
    """Keeps state of every kind: tensors, a plain number for each weight, and one in each group."""

    def step(self, closure=None):
        super().step(closure)
        for group in self.param_groups:
            group["count"] = group.get("count", 0) + 1
            for weight in group["params"]:
                self.state[weight]["seen"] = self.state[weight].get("seen", 0) + 1
                weight.data *= 1 - 0.01 / (group["count"] + self.state[weight]["seen"])


class Global(torch.optim.SGD):
    def step(self, closure=None):
        self.state["steps"] = 1


OWN = {
    "optimizer": partial(Counting, lr=0.5, momentum=0.9),
    "scheduler": partial(OneCycleLR, max_lr=0.1, total_steps=19),
}


def trainer_with(runs, output, *callbacks, **own):
    made = runs.trainer(output)
    return kglink.Trainer(made.model, made.graph, made.args, callbacks=callbacks, **own)


def test_a_users_optimizer_trains_all_dense_weights_at_its_own_rate(runs, tmp_path):
    class Check(kglink.Callback):
        def on_start(self, trainer):
            self.before = {name: weight.clone() for name, weight in trainer.model.weights().items()}

        def on_step(self, trainer):
            for name, weight in trainer.model.weights().items():
                torch.testing.assert_close(weight, self.before[name] - 0.25 * weight.grad)
            assert sum(bool(weight.grad.any()) for weight in trainer.model.parameters()) > 4
            trainer.stop()

    parts = []

    def sgd(groups):
        parts.extend(group["part"] for group in groups)
        return torch.optim.SGD(groups, lr=0.25)

    assert trainer_with(runs, tmp_path, Check(), optimizer=sgd).train()["train"]["steps"] == 1
    assert parts == ["networks", "relations"]


def test_a_users_optimizer_and_scheduler_resume_exactly(runs, tmp_path):
    trainer = trainer_with(runs, tmp_path / "whole", **OWN)
    trainer.train()
    assert trainer._state.scheduler.last_epoch == 18
    with pytest.raises(ZeroDivisionError):
        trainer_with(runs, tmp_path / "run", Fault("error", 11), **OWN).train()
    with pytest.raises(kglink.InputError, match="optimizer: was Counting and is now kglink's own"):
        trainer_with(runs, tmp_path / "run").train()
    assert trainer_with(runs, tmp_path / "run", **OWN).train()["train"]["resumed_from"] == 9
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    assert history(tmp_path / "run")[-1]["loss"] != history(runs.finished)[-1]["loss"]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"optimizer": torch.optim.SGD([torch.zeros(1)])}, r"a function: lambda groups: SGD\(groups"),
        ({"optimizer": lambda groups: None}, "must return a torch optimizer"),
        ({"optimizer": lambda groups: torch.optim.SGD([torch.zeros(1)])}, "must be made from the groups"),
        ({"optimizer": lambda groups: torch.optim.LBFGS(groups[:1])}, "without a closure"),
        ({"optimizer": Global}, "a checkpoint can hold only tensors and numbers"),
        ({"scheduler": ReduceLROnPlateau}, "steps without a metric"),
    ],
)
def test_an_optimizer_or_scheduler_that_cannot_work_is_refused(runs, tmp_path, own, message):
    with pytest.raises(kglink.InputError, match=message):
        trainer_with(runs, tmp_path, **own).train()


@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_callback_may_zero_the_gradients(runs, tmp_path, set_to_none):
    class Zero(kglink.Callback):
        def on_step(self, trainer):
            trainer.model.zero_grad(set_to_none)

    trainer_with(runs, tmp_path, Zero()).train()
    assert_same_run(tmp_path, runs.finished)


def test_a_callback_may_change_the_learning_rates(runs, tmp_path):
    class Halt(kglink.Callback):
        def on_step(self, trainer):
            weights.append([weight.detach().clone() for weight in trainer.model.parameters()])
            if trainer.step == 2:
                trainer.args.learning_rate.networks = trainer.args.learning_rate.relations = 0

    weights = []
    trainer_with(runs, tmp_path, Halt()).train()
    assert [all(map(torch.equal, *both)) for both in pairwise(weights[:4])] == [False, True, True]


def test_an_accumulation_of_the_callers_that_is_under_way_holds_no_step_back(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(kglink.World.launched().accelerator, "sync_gradients", False)
    runs.trainer(tmp_path).train()
    assert_same_run(tmp_path, runs.finished)
    assert not kglink.World.launched().accelerator.sync_gradients


def test_the_only_matrix_of_a_decoder_with_relations_is_adagrads():
    decoder = kglink.Decoder()
    decoder.relations, decoder.weight = 4, nn.Parameter(torch.ones(4, 8))
    decoder.bias = nn.Parameter(torch.ones(8))
    assert [weight.shape for weight in decoder.adagrad_weights()] == [(4, 8)]


class Biased(kglink.ComplEx):
    def build(self, relations, dim):
        super().build(relations, dim)
        self.bias = nn.Parameter(torch.zeros(dim))

    def queries(self, given, relations):
        return super().queries(given, relations) + 0 * self.bias


def test_a_decoder_that_gains_a_bias_keeps_its_optimiser(runs, tmp_path):
    runs.trainer(tmp_path, f"pairs.wrote.decoder={{kind: '{__name__}:Biased'}}").train()
    assert [line["loss"] for line in history(tmp_path)] == [line["loss"] for line in history(runs.finished)]
    saved = load_tensors(checkpoints(tmp_path)[-1] / "optimizer" / "dense.safetensors")
    decoder = "pairs.wrote.scorers.0.decoder"
    assert {f"squares/{decoder}.relations", f"exp_avg/{decoder}.bias"} <= saved.keys()


@pytest.mark.parametrize("record", ["checkpoints/automatic.json", "config.yaml"])
def test_a_run_keeps_its_automatic_values_when_the_rules_change(runs, tmp_path, monkeypatch, record):
    left_open = ["dim=null", "train.batch_size=null", "train.negatives.uniform=auto", "train.precision=auto"]
    monkeypatch.setattr("kglink.model.link_model.DEFAULT_DIM", 24)
    runs.trainer(tmp_path / "whole", *left_open).train()
    runs.crash(run := tmp_path / "run", 8, *left_open)
    for other in {"checkpoints/automatic.json", "config.yaml"} - {record}:
        (run / other).unlink()
    monkeypatch.setattr("kglink.training.defaults._for_tables", lambda *_: (0.5, 0.9))
    monkeypatch.setattr("kglink.training.defaults._is_led_by_ids", lambda _: True)
    monkeypatch.setattr("kglink.training.defaults._epochs_between_validations", lambda *_: 7)
    monkeypatch.setattr("kglink.model.link_model.DEFAULT_DIM", 32)
    fresh = shutil.copytree(run, tmp_path / "fresh")
    assert runs.trainer(run, *left_open).train()["train"]["resumed_from"] == 6
    assert_same_run(run, tmp_path / "whole")

    made = runs.trainer(tmp_path / "new", *left_open)
    assert (made.model.dim, made.args.n3, made.args.negatives.mask) == (32, 0.5, False)
    assert runs.trainer(fresh, *left_open, "train.learning_rate.tables=0.5").args.learning_rate.tables == 0.5
