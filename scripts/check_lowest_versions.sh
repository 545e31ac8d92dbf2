#!/usr/bin/env bash
# Run a short job with every dependency at the lowest version that pyproject.toml accepts.
#
#   scripts/check_lowest_versions.sh [FOLDER]    FOLDER keeps the environment for the next check
#
# PYTHON names the interpreter. On Linux the environment takes about 8 GB, because torch comes with its CUDA
# libraries.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

venv=${1:-$work/venv}
"${PYTHON:-python3}" -m venv "$venv"
PATH="$(cd "$venv/bin" && pwd):$PATH"
cd "$work"

# The extras that are not for development count too. A requirement without a floor is an error.
python - "$repository/pyproject.toml" >lowest.txt <<'PYTHON'
import re, sys, tomllib

project = tomllib.load(open(sys.argv[1], "rb"))["project"]
extras = [wanted for name, wanted in project["optional-dependencies"].items() if name not in ("dev", "bench")]
for requirement in sum(extras, project["dependencies"]):
    lowest, found = re.subn(r">=([^,;]+)[^;]*", r"==\1", requirement)
    if not found:
        sys.exit(f"pyproject.toml: {requirement} has no lowest version")
    print(lowest)
PYTHON
install=(pip install --quiet --disable-pip-version-check)
# torch goes first and alone, so that no other package's range picks its build.
"${install[@]}" "$(grep '^torch==' lowest.txt)"
"${install[@]}" --requirement lowest.txt --editable "$repository"
pip check

export KGLINK_CACHE=$work/cache WANDB_MODE=offline
kglink --help >/dev/null
kglink train --help >/dev/null

# A graph with a small transformer, and some of its triples in each format that a library reads.
PYTHONPATH=$repository python - <<'PYTHON'
import csv
from pathlib import Path

import datasets, kglink, openpyxl, pyarrow.csv, pyarrow.parquet
from tests.toy import tiny_transformer, write_toy
from xopen import xopen

write_toy(".", tiny_transformer("bert"))
header, *rows = [row[:3] for row in csv.reader(Path("related-train.csv").read_text().splitlines())]
pyarrow.parquet.write_table(pyarrow.csv.read_csv("related-train.csv"), "links.parquet")
book = openpyxl.Workbook()
for row in [header, *rows]:
    book.active.append(row)
book.save("links.xlsx")
Path("links.nt").write_text("".join("<urn:{}> <urn:{}> <urn:{}> .\n".format(*row) for row in rows))
with xopen("links.csv.zst", "w", encoding="utf-16") as file:
    csv.writer(file).writerows([header, *rows])
datasets.Dataset.from_parquet("links.parquet", cache_dir="cache").save_to_disk("saved")
for name in ("links.parquet", "links.xlsx", "links.nt", "links.csv.zst", "saved"):
    graph = kglink.Graph.from_path(name)
    assert sum(len(graph.triples("links", split)) for split in ("train", "valid", "test")) == len(rows), name
PYTHON

settings=(wandb.mode=offline "train.report_to=[wandb, tensorboard]" train.negatives.hard=2 train.mix.paths=2)
kglink inspect config.yaml
kglink train config.yaml "${settings[@]}" train.epochs=1 2>&1 | tee log
accelerate launch --config_file "$repository/accelerate_config.yaml" --num_processes 2 \
    -m kglink train run train.epochs=2 2>&1 | tee -a log
kglink train config.yaml entities.paper.encoders.0.lora=2 train.epochs=1 output=lora 2>&1 | tee -a log
kglink evaluate run --json >evaluated.json
kglink predict lora --head a1 --relation led
kglink score run links.xlsx --output scores.parquet
kglink embed run

# A tracker or a calibration that fails is only a warning, so that it cannot cost a trained model.
if grep failed log; then
    exit 1
fi
python - <<'PYTHON'
import json, math

metrics, evaluated = json.load(open("run/metrics.json")), json.load(open("evaluated.json"))
assert metrics["train"]["processes"] == 2 and metrics["train"]["resumed_from"], metrics["train"]
assert math.isclose(metrics["test"]["mrr"], evaluated["mrr"], rel_tol=1e-4), evaluated
PYTHON
echo "ok: $(paste -sd ' ' lowest.txt)"
