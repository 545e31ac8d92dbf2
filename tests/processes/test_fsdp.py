"""FSDP on 2 and 3 real processes, against one process without it."""

import json
import pickle
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import kglink
from kglink.distributed.sharded import load_tensors
from kglink.model.fsdp import _layer_classes, shard_backbone
from kglink.training.preflight.memory_estimate import estimate
from tests.launch import ROOT, launch
from tests.processes.fsdp_cases import CASES, LONGER, answers, run_cases, train
from tests.toy import toy_trainer

SCRIPT = Path(__file__).with_name("fsdp_cases.py")
FSDP = ["--config_file", str(ROOT / "configs/accelerate/fsdp.yaml")]
LAUNCHED = {2: ["chunks", "lora", "frozen", "bf16", "fp16", "warm"], 3: ["chunks", "one_has_all", "resumed"]}
EXACT = [(processes, case) for processes, cases in LAUNCHED.items() for case in cases if "16" not in case]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fsdp")


@pytest.fixture(scope="module")
def plain(toy_config, folder):
    return run_cases(toy_config, folder / "1", folder / "1", [])


@pytest.fixture(scope="module")
def runs(toy_config, folder, plain):
    """`runs[processes][rank][case]`. The launcher's default way of loading is on in one of them."""
    found = {}
    for processes, cases in LAUNCHED.items():
        results = folder / str(processes)
        options = [*FSDP, "--fsdp_cpu_ram_efficient_loading", str(processes == 3).lower()]
        launch([SCRIPT, toy_config, results, folder / "1", *cases], processes, options=options, timeout=200)
        found[processes] = [pickle.loads((results / f"{n}.pickle").read_bytes()) for n in range(processes)]
        assert {process["source"] for process in found[processes]} == {kglink.__file__}
        assert {own["chunks"]["metrics"]["train"]["processes"] for own in found[processes]} == {processes}
    return found


def assert_same_run(found, expected):
    torch.testing.assert_close(found["steps"], expected["steps"], atol=0, rtol=2e-4)
    torch.testing.assert_close(found["gradients"], expected["gradients"], atol=2e-5, rtol=1e-3)
    torch.testing.assert_close(found["weights"], expected["weights"], atol=2e-5, rtol=1e-3)
    assert found["metrics"]["test"]["mrr"] == pytest.approx(expected["metrics"]["test"]["mrr"])


@pytest.mark.parametrize(("processes", "case"), EXACT)
def test_losses_norms_gradients_and_weights_are_those_of_one_process(runs, plain, processes, case):
    assert_same_run(runs[processes][0][case], plain[case])


@pytest.mark.parametrize("case", ["bf16", "fp16"])
def test_16_bits_stay_near_one_process(runs, plain, case):
    torch.testing.assert_close(runs[2][0][case]["steps"][0], plain[case]["steps"][0], atol=0, rtol=0.05)
    assert {weight.dtype for weight in runs[2][0][case]["weights"].values()} == {torch.float32}


@pytest.mark.parametrize("processes", LAUNCHED)
def test_each_process_holds_only_its_part_of_the_backbone(runs, plain, processes):
    alone, each = plain["chunks"]["held"], [process["chunks"]["held"] for process in runs[processes]]
    assert sum(held["backbone"] for held in each) == alone["backbone"]
    for held in each:
        assert held["backbone"] < 1.15 * alone["backbone"] / processes
        assert held["gradients"] == held["backbone"]
        assert held["dense"] == alone["dense"] - alone["backbone"]
        assert held["moments"] == alone["moments"] - alone["backbone"] + held["backbone"]


def test_a_frozen_backbone_stays_whole(runs, plain):
    assert runs[2][1]["frozen"]["held"] == plain["frozen"]["held"]


@pytest.mark.parametrize("processes", LAUNCHED)
def test_the_files_are_those_of_one_process(runs, folder, processes):
    for name in ("model/model.safetensors", "checkpoints/step-000000003/optimizer/dense.safetensors"):
        found, expected = (load_tensors(folder / str(n) / "chunks" / name) for n in (processes, 1))
        torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-3)


def test_one_process_resumes_a_sharded_run(runs, plain, toy_config, folder, tmp_path):
    shutil.copytree(folder / "3" / "chunks", tmp_path / "run")
    found = train(toy_config, tmp_path / "run", [*CASES["chunks"], LONGER])
    assert found["metrics"]["train"]["resumed_from"] == 3
    assert runs[3][0]["resumed"]["metrics"]["train"]["resumed_from"] == 3
    assert_same_run(found, plain["resumed"])


@pytest.mark.parametrize("processes", LAUNCHED)
def test_a_model_loads_and_encodes_with_or_without_fsdp(runs, plain, folder, processes):
    assert runs[processes][0]["answers"] == pytest.approx(plain["answers"], abs=1e-4)
    assert answers(folder / str(processes) / "chunks") == pytest.approx(plain["answers"], abs=1e-3)


@pytest.mark.parametrize("processes", LAUNCHED)
def test_evaluate_and_predict_print_what_one_process_does(runs, plain, processes):
    found = runs[processes][0]
    assert json.loads(found["evaluate"]) == json.loads(plain["evaluate"])
    scores = [[json.loads(line)["score"] for line in run["predict"].splitlines()] for run in (found, plain)]
    assert scores[0] and scores[0] == pytest.approx(scores[1], abs=1e-4)


@pytest.fixture
def trainer(toy_config, tmp_path, monkeypatch):
    trainer = toy_trainer(toy_config, f"output={tmp_path}")
    monkeypatch.setenv("FSDP_VERSION", "2")
    return trainer


def test_the_memory_estimate_divides_the_backbone(trainer, monkeypatch):
    before = estimate(trainer.model, trainer.args, 4)["networks"]
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    assert before / 4 < estimate(trainer.model, trainer.args, 4)["networks"] < before / 3


def test_a_model_that_skips_layers_is_refused(trainer):
    encoder = trainer.model.encoders["paper"]["text"]
    encoder.config.encoder_layerdrop = 0.1
    with pytest.raises(kglink.InputError, match=r"encoder_layerdrop 0\.1"):
        shard_backbone([encoder], SimpleNamespace(uses_fsdp=True), "fp32")


def test_the_layers_are_found_in_a_model_that_does_not_name_them(trainer):
    encoder = trainer.model.encoders["paper"]["text"]
    encoder.backbone._no_split_modules = None
    assert _layer_classes(encoder.backbone, None) == ["BertLayer"]


def test_an_unknown_class_of_layers_is_refused(trainer, monkeypatch):
    monkeypatch.setenv("FSDP_AUTO_WRAP_POLICY", "TRANSFORMER_BASED_WRAP")
    monkeypatch.setenv("FSDP_TRANSFORMER_CLS_TO_WRAP", "LlamaDecoderLayer")
    with pytest.raises(kglink.InputError, match=r"fsdp_transformer_layer_cls_to_wrap.*BertLayer"):
        shard_backbone([trainer.model.encoders["paper"]["text"]], SimpleNamespace(uses_fsdp=True), "fp32")
