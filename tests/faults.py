"""Parts that a config can name to make a run go wrong at a chosen moment, and a way to compare runs."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from kglink import Callback, Encoder, InputError, Metric, World
from tests.jobs import wait_until
from tests.toy import toy_trainer, write_toy

# Overrides that give the toy's authors a network, and turn on mining and frequent saves.
NETWORK = "entities.author.encoders=[embedding, {{kind: 'tests.faults:Network', dropout: {}}}]".format
MINING = ("train.negatives.hard=2", "train.mining.every=5", "train.checkpoint_every=3", "train.patience=null")


class Network(Encoder):
    """The cheapest encoder with dropout. With `fail_on`, it fails in training on the process of that rank."""

    def __init__(self, dropout: float = 0.0, fail_on: int | None = None):
        super().__init__()
        self.dropout, self.fail_on = dropout, fail_on

    def build(self, dim):
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Dropout(self.dropout), nn.Linear(16, dim))

    def forward(self, inputs):
        if self.training and self.fail_on == int(os.environ.get("RANK", "0")):
            raise ZeroDivisionError("the encoder " + "broke")  # In two, or the traceback would repeat it.
        return self.layers(torch.sin(inputs["ids"][:, None] * torch.arange(1.0, 9.0)))


class Top2(Metric):
    def of_ranks(self, ranks):
        return ranks <= 2


class Fault(Callback):
    """Once `step` is taken, the process of `rank` does `what`: see `_strike`.

    `inside` puts that off until the next call of the function of that name, `writing` until the `count`th
    operation on a path that contains that text, and `delay` by so many times the last step's duration.
    If that moment has not come by step `latest`, it strikes then. Step 0 is when the config is read.
    With an `attempt`, the launcher's other attempts are spared.
    """

    def __init__(
        self,
        what: str,
        step: int,
        rank: int = 0,
        inside: str | None = None,
        writing: str | None = None,
        count: int = 1,
        delay: float = 0.0,
        latest: int | None = None,
        attempt: int | None = None,
    ):
        self.what, self.step, self.latest = what, step, latest
        self.inside, self.writing, self.count, self.delay = inside, writing, count, delay
        is_spared = attempt not in (None, int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")))
        self.is_victim = rank == int(os.environ.get("RANK", "0")) and not is_spared
        self.is_armed, self.last_step = False, time.monotonic()
        if self.is_victim and step == 0:
            self._arm(seconds=0.1)

    def on_step(self, trainer):
        seconds, self.last_step = time.monotonic() - self.last_step, time.monotonic()
        if self.is_victim and not self.is_armed and trainer.step >= self.step:
            self._arm(seconds)
        if self.is_victim and self.latest and trainer.step >= self.latest:
            self._strike()

    def _arm(self, seconds):
        self.is_armed = True
        if self.inside:
            sys.setprofile(self._watch_calls)
        elif self.writing:
            sys.addaudithook(self._watch_files)
        elif self.delay:
            threading.Timer(self.delay * seconds, self._strike).start()
        else:
            self._strike()

    def _watch_calls(self, frame, event, _):
        if event == "call" and frame.f_code.co_name == self.inside:
            sys.setprofile(None)
            self._strike()

    def _watch_files(self, event, arguments):
        if event in ("open", "os.chmod", "os.rename") and self.writing in str(arguments[0]):
            self.count -= 1
            if self.count == 0:
                self._strike()

    def _strike(self):
        if self.what == "error":
            raise ZeroDivisionError("the callback " + "broke")
        if self.what == "input":
            raise InputError("the callback was given something wrong")
        if self.what == "stall":
            print("stalled", file=sys.stderr, flush=True)
            threading.Event().wait()
        elif self.what == "slow":
            time.sleep(float(os.environ["KGLINK_TIMEOUT"]) + 1)
        elif self.what == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
        elif self.what == "launcher":
            os.kill(os.getppid(), signal.SIGTERM)
            wait_until(lambda: World.launched().stop_requested)
        elif self.what.endswith(" with workers"):
            assert os.getpgid(0) == os.getpid(), "the process group is not this job's own"
            # From another process, as workers obey their own parent.
            program = f"import os, signal; os.killpg({os.getpid()}, signal.{self.what.split()[0]})"
            subprocess.run([sys.executable, "-S", "-c", program], start_new_session=True, check=True)
        else:
            os.kill(os.getpid(), signal.Signals[self.what])


class OwnFolder(Callback):
    """Gives each process a working directory of its own, like a machine with its own disk."""

    def __init__(self, base: str):
        (folder := Path(base) / os.environ["RANK"]).mkdir()
        os.chdir(folder)


def faults(*settings):
    """The override that adds a `Fault` for each dict of settings."""
    return "callbacks=" + json.dumps([{"kind": "tests.faults:Fault", **each} for each in settings])


def fault(what, step, **settings):
    return faults({"what": what, "step": step, **settings})


def history(run):
    return [json.loads(line) for line in (Path(run) / "history.jsonl").read_text("utf-8").splitlines()]


def checkpoints(run):
    return sorted((Path(run) / "checkpoints").glob("step-*"))


def tensors(run):
    """The last weights, the optimiser's state and the saved model."""
    folders = {"last": checkpoints(run)[-1], "model": Path(run) / "model"}
    return {
        f"{label}/{path.relative_to(folder)}/{name}": tensor
        for label, folder in folders.items()
        for path in folder.rglob("*.safetensors")
        for name, tensor in load_file(path).items()
    }


def assert_same_run(run, reference, tolerance=0.0):
    """Each step is logged once, with the same loss, and the runs end with the same tensors."""
    steps, losses = (
        [[line[key] for line in history(r)] for r in (run, reference)] for key in ("step", "loss")
    )
    assert steps[0] == steps[1], f"the logged steps differ: {steps}"
    torch.testing.assert_close(*losses, rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(tensors(run), tensors(reference), rtol=tolerance, atol=tolerance)


def snapshot(folder):
    """The content and the time of each file."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@contextmanager
def full_disk(limit=64):
    """No file can grow past `limit` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


class ToyRuns:
    """Runs of the n-gram toy, with mining and a network: 18 steps, at 7 an epoch.

    Two are ready, to copy or compare with: `finished`, and `crashed`, which has checkpoints 9 and 12.
    """

    def __init__(self, folder):
        self.config, self.settings = write_toy(folder), [NETWORK(0.0), *MINING, "train.max_steps=18"]
        self.finished, self.crashed = folder / "finished", folder / "crashed"
        self.trainer(self.finished).train()
        self.crash(self.crashed, 14)

    def trainer(self, output, *overrides):
        return toy_trainer(self.config, *self.settings, f"output={output}", *overrides)

    def command(self, output, *overrides):
        return ["train", self.config, *self.settings, f"output={output}", *overrides]

    def crash(self, output, step, *overrides):
        """End with an error at `step`, so with nothing saved since the last regular checkpoint."""
        with suppress(ZeroDivisionError):
            self.trainer(output, *overrides, fault("error", step)).train()
            raise AssertionError(f"the run ended before step {step}")
