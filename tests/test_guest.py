"""The library leaves its caller's process as it found it."""

import subprocess
import sys

from tests.launch import environment

SCRIPT = """
import os, random, sys
import numpy as np, torch
from accelerate import Accelerator
from transformers.utils.logging import is_progress_bar_enabled
import kglink
from tests.faults import NETWORK, Network
from tests.toy import toy_trainer

def forbidden(*arguments):
    raise SystemExit(f"changed the process: {arguments}")

def state():
    generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
    settings = accelerator.mixed_precision, accelerator.gradient_accumulation_steps, is_progress_bar_enabled()
    return generators, settings, list(sys.path), torch.get_num_threads()

class Draw(kglink.Callback):
    def on_step(self, trainer):
        drawn.append(float(torch.rand(())))

os.sched_setscheduler = forbidden
sys.addaudithook(lambda event, given: event == "ctypes.dlsym" and given[1] == "mallopt" and forbidden(given))
sys.path.remove("")
accelerator, drawn, (config, output) = Accelerator(cpu=True, gradient_accumulation_steps=4), [], sys.argv[1:]
torch.manual_seed(1)
expected = [float(torch.rand(())) for _ in range(9)]
before = state()
torch.manual_seed(1)

settings = [NETWORK(0.5), "callbacks=[__main__:Draw]", "train.precision=bf16", "train.max_steps=9"]
trainer = toy_trainer(config, f"output={output}", *settings)
trainer.train()
kglink.LinkPredictor.from_pretrained(output, custom=[Network]).predict("a1", "led")
assert drawn == expected, "a step disturbed the random state"
assert state()[1:] == before[1:], (state()[1:], before[1:])
assert state()[0] == before[0]
assert "forward" not in vars(trainer.model)
"""


def test_training_and_loading_change_nothing_of_the_process(toy_config, tmp_path):
    command = [sys.executable, "-c", SCRIPT, toy_config, tmp_path]
    result = subprocess.run(command, env=environment(), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "1 process(es) on cpu in bf16, set by train.precision" in result.stderr
