#!/usr/bin/env bash
# Install the development tools and run every check.
#
#   scripts/test.sh [pytest arguments]
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh dev
PATH="$(cd "${VENV:-.venv}/bin" && pwd):$PATH"

ruff check .
ruff format --check .
mypy
lint-imports
# The tests start hundreds of processes, which may not be allowed to keep the bytecode that they compile.
python -m compileall -q kglink tests
# A file's tests stay in one worker, because they share launches of several processes.
pytest -n 2 --dist loadfile "$@"
