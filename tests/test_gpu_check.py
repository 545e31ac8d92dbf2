"""scripts/gpu_check.py, small and on the CPU."""

import json
import subprocess
import sys

import pytest

from tests.launch import ROOT, environment

SCRIPT = ROOT / "scripts" / "gpu_check.py"
FAULTS = """
import os, time
def fails(folder): raise ZeroDivisionError("no such number")
def dies(folder): os._exit(9)
def hangs(folder): time.sleep(600)
def is_no_number(folder): return {"rate": float("nan")}
def passes(folder): return {"answer": 42}
"""


def test_it_compares_and_measures(tmp_path):
    names = ["device", "products", "ranks", "losses", "ranking", "ids", "text", "fp16"]
    subprocess.run([sys.executable, SCRIPT, *names], cwd=tmp_path, env=environment(), check=False)
    assert [path.name for path in tmp_path.iterdir()] == ["gpu_check.json"]
    found = json.loads((tmp_path / "gpu_check.json").read_text())["checks"]
    assert [check["status"] for check in found.values()] == 7 * ["passed"] + ["skipped"], found
    assert found["ranks"]["queries"] == 40 and len(found["fp16"]["skipped"]) == 3
    assert found["losses"]["by_precision"]["fp32"]["losses"] == pytest.approx(found["losses"]["cpu"], 1e-4)
    for figures in (found["ids"]["by_batch_size"]["128"], found["text"]):
        assert min(figures[key] for key in ("triples_per_second", "plain_triples_per_second")) > 0
        assert figures["share_of_products"] > 0
    assert found["ranking"]["queries_per_second"] > 0 and found["products"]["tflops"]["fp32"] > 0


def test_no_failure_hides_the_rest(tmp_path, monkeypatch):
    (tmp_path / "gpu_faults.py").write_text(FAULTS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(SCRIPT.parent)
    from gpu_check import Check, run_checks

    shares = {"hangs": 1, "fails": 100, "dies": 100, "is_no_number": 100, "passes": 100}
    checks = {name: Check(f"gpu_faults:{name}", share) for name, share in shares.items()}
    assert not run_checks(checks, tmp_path, tmp_path / "found.json", seconds=401)
    found = json.loads((tmp_path / "found.json").read_text())["checks"]
    assert [check["status"] for check in found.values()] == 4 * ["failed"] + ["passed"]
    assert "no result in 1 s" in found["hangs"]["error"] and "no such number" in found["fails"]["error"]
    assert "code 9" in found["dies"]["error"] and found["passes"]["answer"] == 42
