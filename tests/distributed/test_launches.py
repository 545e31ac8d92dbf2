"""The Accelerate configs and the SLURM example, and the launches that are refused."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from accelerate import PartialState
from accelerate.commands.launch import _validate_launch_command, launch_command_parser
from accelerate.utils import prepare_multi_gpu_env

import kglink
from kglink.distributed.launch_checks import check_launch
from tests.launch import ROOT, environment, launch
from tests.toy import toy_trainer, write_toy

CONFIGS = ROOT / "configs" / "accelerate"
# Stand-ins for SLURM's commands, which run a job's two nodes on this machine.
SLURM = {
    "srun": """while [[ $1 == --* ]]; do echo "$1" >> "$JOB/options"; shift; done
        for node in 0 1; do SLURM_NODEID=$node "$@" & echo $! >> "$JOB/tasks"; done
        status=0; for task in $(cat "$JOB/tasks"); do wait $task || status=$?; done; exit $status""",
    "scancel": 'echo scancel >> "$JOB/requests"; kill -s "${1#--signal=}" $(cat "$JOB/tasks")',
    "scontrol": 'if [ "$1" = show ]; then echo 127.0.0.1; else echo "$@" >> "$JOB/requests"; fi',
}


def launched_with(config, *options):
    """The launcher's settings, and the environment that it gives its processes."""
    args = launch_command_parser().parse_args(["--config_file", str(CONFIGS / config), *options, "script"])
    args = _validate_launch_command(args)[0]
    return args, prepare_multi_gpu_env(args)


def assert_refused(variables, setting, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(kglink.InputError, match=setting):
        kglink.World.launched.__wrapped__()


@pytest.mark.parametrize("config", sorted(path.name for path in CONFIGS.iterdir()))
def test_accelerate_loads_the_config(config):
    args, _ = launched_with(config, "--machine_rank", "1")
    assert (args.use_fsdp, args.multi_gpu) == (config == "fsdp.yaml", config != "fsdp.yaml")
    assert args.nproc_per_node == "8"


@pytest.mark.parametrize(
    ("options", "setting"),
    [
        ("--fsdp_version 1", "fsdp_version"),
        ("--fsdp_offload_params true", "fsdp_offload_params"),
        ("--fsdp_activation_checkpointing_offload true", "fsdp_activation_checkpointing_offload"),
        ("--fsdp_auto_wrap_policy SIZE_BASED_WRAP", "fsdp_auto_wrap_policy"),
        ("--use_fsdp --fsdp_version 2 --use_parallelism_config --parallelism_config_tp_size 2", "tensor"),
    ],
)
def test_a_setting_of_fsdp_is_refused(options, setting, monkeypatch):
    assert_refused(launched_with("fsdp.yaml", *options.split())[1], setting, monkeypatch)


@pytest.mark.parametrize(
    ("variable", "value", "setting"),
    [
        ("ACCELERATE_USE_DEEPSPEED", "true", "DEEPSPEED"),
        ("ACCELERATE_USE_MEGATRON_LM", "true", "MEGATRON_LM"),
        ("ACCELERATE_MIXED_PRECISION", "fp8", "mixed_precision"),
        ("FSDP_IGNORED_MODULES", "pooler", "fsdp_ignored_modules"),
    ],
)
def test_what_else_a_launcher_asks_for_is_refused(variable, value, setting, monkeypatch):
    assert_refused(launched_with("fsdp.yaml")[1] | {variable: value}, setting, monkeypatch)


@pytest.mark.parametrize(
    ("variables", "override", "message"),
    [
        ({"ACCELERATE_DYNAMO_BACKEND": "INDUCTOR"}, "dim=8", "dynamo_backend: is not supported"),
        ({"ACCELERATE_GRADIENT_ACCUMULATION_STEPS": "2"}, "train.accumulation=3", "agree with train.accum"),
        ({"ACCELERATE_GRADIENT_ACCUMULATION_STEPS": "0"}, "dim=8", "steps: must be above 0"),
    ],
)
def test_what_training_cannot_do_is_refused(variables, override, message, tmp_path, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(kglink.InputError, match=message):
        toy_trainer(write_toy(tmp_path), override)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--cpu --num_processes 2", "num_processes: 2 were asked for and 1 started"),
        ("--mixed_precision fp16", "--mixed_precision: fp16 needs a GPU"),
    ],
)
def test_a_launch_that_would_be_ignored_is_refused(options, message, tmp_path):
    command = ["-m", "kglink", "train", write_toy(tmp_path), "train.precision=auto"]
    result = launch(command, 1, options=options.split(), check=False, fresh=True)
    assert result.returncode and message in result.stderr and not (tmp_path / "run").exists()


def test_options_that_the_launcher_does_not_pass_on_reach_the_run(tmp_path):
    options = ["--gradient_accumulation_steps", "2", "--gradient-clipping=0.5"]
    command = ["-m", "kglink", "train", write_toy(tmp_path), "train.max_steps=1"]
    result = launch(command, 2, options=options, fresh=True)  # kglink reads them from its parent's command.
    train = yaml.safe_load((tmp_path / "run" / "config.yaml").read_text())["train"]
    assert (train["accumulation"], train["clip"], train["batch_size"]) == (2, 0.5, 16)
    assert "--gradient_accumulation_steps sets train.accumulation to 2" in result.stderr
    assert "2 process(es)" in result.stderr


def test_a_device_without_float64_is_named(monkeypatch, capsys):
    with pytest.raises(kglink.InputError, match="cannot use the device 'mps': exact ranks need float64"):
        kglink.World(SimpleNamespace(process_index=0, num_processes=1, device=torch.device("mps")))
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("mps"))
    monkeypatch.setattr(PartialState, "_shared_state", {})
    check_launch()
    assert "float64, which it lacks, so this job runs on the CPU" in capsys.readouterr().err


def test_the_multi_gpu_config_launches(tmp_path):
    (tmp_path / "rank.py").write_text("import os; os.mkdir(os.environ['RANK'])")
    launch(["rank.py"], 2, cwd=tmp_path, options=["--config_file", str(CONFIGS / "multi_gpu.yaml")])
    assert sorted(path.name for path in tmp_path.iterdir() if path.is_dir()) == ["0", "1"]


def test_the_slurm_example_trains_on_two_nodes_then_saves_and_requeues(tmp_path):
    for name, code in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{code}\n")
        (tmp_path / name).chmod(0o755)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
    variables = environment(
        PATH=os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]),
        JOB=str(tmp_path),
        PORT=port,
        SLURM_JOB_ID="7",
        SLURM_JOB_NODELIST="nodes",
        SLURM_NNODES="2",
        SLURM_GPUS_ON_NODE="1",
        SLURM_CPUS_PER_TASK="3",
        TMPDIR=str(tmp_path),
    )
    config, history = write_toy(tmp_path / "toy"), tmp_path / "toy/run/history.jsonl"
    command = ["scripts/examples/slurm.sh", config, "train.epochs=100000"]
    with subprocess.Popen(command, cwd=ROOT, env=variables, start_new_session=True) as job:
        try:
            deadline = time.monotonic() + 200
            while not (history.exists() and history.read_text()):
                assert job.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
            job.send_signal(signal.SIGUSR1)
            job.wait(100)
        finally:
            if job.poll() is None:
                os.killpg(job.pid, signal.SIGTERM)
    assert (tmp_path / "requests").read_text() == "requeue 7\n"  # scancel would end wandb's service too.
    assert {"--cpus-per-task=3", "--wait=60"} <= set((tmp_path / "options").read_text().split())
    assert len(json.loads(history.read_text().splitlines()[0])["share"]) == 2
    assert list((history.parent / "checkpoints").glob("step-*/manifest.json"))
