"""Runs under `accelerate launch` with FSDP, or alone for the reference: fsdp_cases.py CONFIG RESULTS PLAIN.

PLAIN is the reference's RESULTS, whose runs are resumed, loaded and started from.
"""

import io
import os
import pickle
import shutil
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa

import kglink
from kglink.cli import app
from kglink.model.fsdp import gathered, is_sharded
from kglink.training.gradients import Gradients
from tests.fp16 import fp16_on_the_cpu
from tests.processes.cases import TEXT, whole
from tests.toy import WORDS, toy_trainer

# Of the 97 triples the third step has one, which leaves processes with nothing.
SHORT = ["train.batch_size=48", "train.max_steps=3", "train.eval_every=100", "train.decay=none"]
LONGER = "train.max_steps=5"


def texts(*settings):
    return [f"{key}.{setting}" for key in TEXT for setting in settings]


CASES = {
    "chunks": [*texts("chunk_tokens=100"), "train.clip=0.05", "train.weight_decay=0.1"],
    "one_has_all": [
        *texts("states=true"),
        "train.divide=tests.processes.cases:all_to_the_last",
        "train.negatives={uniform: 1, in_batch: false}",
        "train.accumulation=2",
    ],
    "lora": [*texts("lora=2", "pooling=last"), "train.negatives.hard=1", "pairs.about.query.encoder=text"],
    "frozen": texts("frozen=true"),
    "bf16": ["train.precision=bf16"],
    "fp16": ["train.clip=0.05"],
}
SETTINGS = {
    "lora": {"FSDP_ACTIVATION_CHECKPOINTING": "true"},
    "one_has_all": {"FSDP_RESHARD_AFTER_FORWARD": "false"},
    "warm": {"FSDP_AUTO_WRAP_POLICY": "NO_WRAP"},
}


def train(config, output, overrides):
    trainer = toy_trainer(config, f"output={output}", *SHORT, *overrides)
    model, reduce, seen = trainer.model, Gradients.reduce, {"steps": []}

    def recorded_reduce(self, *arguments):
        reduced = reduce(self, *arguments)
        seen["steps"].append((reduced.loss, reduced.norm))
        if "gradients" not in seen:
            gradients = {name: weight.grad.clone() for name, weight in self.weights.items()}
            seen["gradients"] = gathered(gradients, self.world)
        moments = [state["exp_avg"] for state in trainer._state.optimizers.dense.state.values()]
        dense, shards = (held(w.grad for w in some) for some in (self.own + self.of_ddp, self.sharded))
        seen["held"] = {"dense": dense, "gradients": shards, "moments": held(moments)}
        return reduced

    with patch.object(Gradients, "reduce", recorded_reduce):
        seen["metrics"] = trainer.train()
    seen["held"]["backbone"] = held(w for name, w in model.weights().items() if ".backbone." in name)
    tables = {key: whole(table.rows) for key, table in model.tables().items()}
    return seen | {"weights": gathered(model.weights(), model.world) | tables}


def held(tensors):
    return sum((tensor.to_local() if is_sharded(tensor) else tensor).numel() for tensor in tensors)


def answers(run):
    """A new entity makes the loaded transformer run, on a single text."""
    model = kglink.LinkPredictor.from_pretrained(run, distributed=True)
    model.add_entities("paper", pa.table({"id": ["new"], "title": [" ".join(WORDS[:4])], "year": [1991]}))
    return {row["tail"]: row["score"] for row in model.predict(head="new", relation="about")}


def printed(*arguments):
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), write_through=True)) as output:
        app([*map(str, arguments), "--json"], standalone_mode=False)
    return output.buffer.getvalue()


def run_cases(config, results, plain, names):
    world, found = kglink.World.launched(), {}
    cases = CASES | {"warm": [f"train.warm_start={plain / 'chunks'}"], "resumed": [*CASES["chunks"], LONGER]}
    for name in names or cases:
        if name == "resumed":
            if world.is_main:
                shutil.copytree(plain / "chunks", results / name)
            world.barrier()
        with (
            patch.dict(os.environ, SETTINGS.get(name, {})),
            fp16_on_the_cpu(64.0) if name == "fp16" else nullcontext(),
        ):
            found[name] = train(config, results / name, cases[name])
    found["evaluate"] = printed("evaluate", plain / "chunks")
    found["predict"] = printed("predict", plain / "chunks", "--text", WORDS[3], "--relation", "about")
    return found | {"answers": answers(plain / "chunks"), "source": kglink.__file__}


if __name__ == "__main__":
    config, results, plain, *names = sys.argv[1:]
    found = run_cases(config, Path(results), Path(plain), names)
    (Path(results) / f"{kglink.World.launched().rank}.pickle").write_bytes(pickle.dumps(found))
