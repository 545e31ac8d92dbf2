#!/usr/bin/env bash
# Check that a wheel, and an install from a git URL, each train the example away from the checkout.
# Both are made from the last commit, and go into a temporary environment without the development tools.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH

"${PYTHON:-python3}" -m venv venv
PATH="$work/venv/bin:$PATH"
export PIP_DISABLE_PIP_VERSION_CHECK=1
install=(pip install --quiet --constraint "$repository/constraints.txt")
"${install[@]}" "$(grep '^torch==' "$repository/constraints.txt")"

# Install $2, train in the new folder $1, and uninstall. The dependencies stay for the next check.
check() (
    "${install[@]}" "$2"
    mkdir "$1"
    cd "$1"
    export KGLINK_CACHE=$PWD/cache
    python -c 'import sys, kglink; assert kglink.__file__.startswith(sys.prefix), kglink.__file__'
    kglink example example
    kglink train example/config.yaml train.max_steps=20 "output=$PWD/run"
    python -c 'import json; assert json.load(open("run/metrics.json"))["test"]["mrr"] > 0'
    test -s run/report.html
    pip uninstall --quiet --yes kglink
    echo "ok: $1"
)

git clone --quiet "$repository" source
pip wheel --quiet --no-deps --wheel-dir dist ./source
rm -rf source
check wheel "$work"/dist/kglink-*.whl
check git "git+file://${repository// /%20}"
