"""Whether the device gives the CPU's results, and passes the tests."""

import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch
from xml.etree import ElementTree

import numpy as np

import kglink
from gpu_checks.made_up import random_catalogue, random_graph, sizes
from kglink.model.precision import is_fast
from tests.faults import history
from tests.launch import ROOT, environment
from tests.toy import tiny_transformer, toy_trainer, write_toy

# How far a step's loss may be from the CPU's in fp32, as a share of it. On a GPU, fp32 trains in TF32.
TOLERANCES = {"fp32": 0.01, "bf16": 0.05, "fp16": 0.05}
SHORT = ("train.max_steps=6", "train.eval_every=100")
SHOWN_CHARACTERS = 6000


def ranks(folder: Path) -> dict[str, Any]:
    """Ranks are exact, so none may differ."""
    size, found = sizes(), []
    graph = random_graph(size.entities // 5, train=size.entities, test=size.queries // 10)
    for world in (kglink.World.launched(), kglink.World(device="cpu")):
        results = kglink.evaluate(random_catalogue(graph, world)[0]).results
        found.append(np.concatenate([result.ranks for result in results]))
    different = int((found[0] != found[1]).sum())
    return {"status": "failed" if different else "passed", "queries": len(found[0]), "different": different}


def losses(folder: Path) -> dict[str, Any]:
    """The first steps on a toy graph with a transformer, features, n-grams and id vectors."""
    config, device = write_toy(folder, tiny_transformer(folder / "bert")), kglink.World.launched().device
    command = [sys.executable, "-m", "kglink", "train", config, *SHORT, f"output={folder}/cpu"]
    on_cpu = subprocess.run(command, env=environment(), capture_output=True, text=True)
    if on_cpu.returncode:
        return {"status": "failed", "error": on_cpu.stderr[-SHOWN_CHARACTERS:]}
    expected, found = _losses(folder / "cpu"), {}
    for precision, tolerance in TOLERANCES.items():
        if is_fast(device, precision):
            with patch("kglink.training.objective.SMALLEST_16_BIT_PRODUCT", 0):  # Or a toy's stay in fp32.
                settings = f"train.precision={precision}", f"output={folder / precision}"
                toy_trainer(config, *SHORT, *settings).train()
            own = _losses(folder / precision)
            difference = float(abs(own / expected - 1).max())
            found[precision] = {"losses": own.tolist(), "difference": difference, "tolerance": tolerance}
    passed = all(each["difference"] <= each["tolerance"] for each in found.values())
    return {"status": "passed" if passed else "failed", "cpu": expected.tolist(), "by_precision": found}


def tests(folder: Path, selection: str) -> dict[str, Any]:
    """Some of tests/test_gpu.py. Without a GPU, those are the ones on its stand-in."""
    report = folder / "report.xml"
    options = ["-k", selection, "--tb=short", f"--junitxml={report}", f"--basetemp={folder / 'files'}"]
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "tests/test_gpu.py", *options]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    found: dict[str, Any] = {"passed": [], "skipped": [], "failed": {}}
    for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
        if failures := [*case.iter("failure"), *case.iter("error")]:
            found["failed"][case.get("name")] = (failures[0].text or "")[-SHOWN_CHARACTERS:]
        else:
            found["passed" if case.find("skipped") is None else "skipped"].append(case.get("name"))
    if ran.returncode and not found["failed"]:  # pytest is missing, or has crashed.
        found["error"] = (ran.stdout + ran.stderr)[-SHOWN_CHARACTERS:]
    return {"status": "failed" if ran.returncode else "passed" if found["passed"] else "skipped", **found}


def _losses(run: Path) -> np.ndarray:
    return np.array([line["loss"] for line in history(run)])
