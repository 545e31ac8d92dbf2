#!/usr/bin/env bash
# Make a virtual environment with the tested versions, and install this checkout into it.
#
#   scripts/setup.sh [dev]    `dev` adds the tools that the tests need
#
# PYTHON names the interpreter (3.11 or newer), and VENV the environment's folder (default .venv).
set -euo pipefail
cd "$(dirname "$0")/.."

venv=${VENV:-.venv}
extra=${1:-}
stamp="$venv/kglink-${extra:-base}.stamp"
wanted=$({ pwd -P; cat pyproject.toml constraints.txt; } | cksum)
if [[ -f $stamp && $(<"$stamp") == "$wanted" ]]; then
    exit 0
fi

if [[ ! -x $venv/bin/python ]]; then
    python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "kglink needs Python 3.11 or newer. Name one, as in PYTHON=python3.12." >&2
        exit 1
    fi
    "$python" -m venv "$venv"
fi

echo "Installing into $venv. The first time, this takes a few minutes." >&2
install=("$venv/bin/python" -m pip install --quiet --disable-pip-version-check --constraint constraints.txt)
# torch goes first and alone, so that no other package's range picks its build. One that is there stays.
"${install[@]}" "$(grep '^torch==' constraints.txt)"
"${install[@]}" --editable ".${extra:+[$extra]}"
echo "$wanted" >"$stamp"
