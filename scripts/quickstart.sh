#!/usr/bin/env bash
# Install kglink and train the bundled example: one process for each GPU, or two on the CPU.
#
#   scripts/quickstart.sh [key=value ...]    such as train.epochs=3
set -euo pipefail
cd "$(dirname "$0")/.."

scripts/setup.sh
bin=${VENV:-.venv}/bin

config=data/example/config.yaml
if [[ ! -f $config ]]; then
    "$bin/kglink" example "$(dirname "$config")"
fi

gpus=$("$bin/python" -c 'import torch; print(torch.cuda.device_count() if torch.cuda.is_available() else 0)')
launch=("$bin/accelerate" launch --config_file accelerate_config.yaml)
if ((gpus > 0)); then
    launch+=(--num_processes "$gpus")
fi
exec "${launch[@]}" -m kglink train "$config" "$@"
