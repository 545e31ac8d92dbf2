#!/bin/bash
# From kglink's folder, with its environment active:  sbatch scripts/examples/slurm.sh CONFIG [key=value ...]
# The run's `output` must be on a file system that all nodes share. Set ACCELERATE_CONFIG for FSDP.
#SBATCH --job-name=kglink
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --signal=B:USR1@300
#SBATCH --open-mode=append
set -u

# On pre-emption SLURM signals the launchers too, which then leave their processes 30 seconds to save.
# This raises the limit with torch 2.13. Torch 2.11 has no such setting.
export TORCH_ELASTIC_SHUTDOWN_TIMEOUT=240
address=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export LAUNCHER_ID_FILE=${TMPDIR:-/tmp}/kglink-$SLURM_JOB_ID-$$.pid  # Each node has its own.

# USR1 comes five minutes before the time limit, and TERM on pre-emption. Only this node's training processes
# are signalled, and they tell the others to save and stop. A signal from scancel would also end wandb's
# service and start the launchers' limit, so it is for a job that has no training processes yet.
signal=
stop() {
    signal=$1
    pkill -TERM -P "$(cat "$LAUNCHER_ID_FILE")" || scancel --signal=TERM "$SLURM_JOB_ID"
}
trap 'stop USR1' USR1
trap 'stop TERM' TERM

# One launcher for each node, which alone knows its SLURM_NODEID. In the background, so that traps can run.
# srun does not inherit the number of CPUs. Once one node has ended or failed, it gives the rest a minute.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=60 \
    bash -c 'echo $$ > "$LAUNCHER_ID_FILE"; exec accelerate launch --machine_rank "$SLURM_NODEID" "$@"' launch \
    --config_file "${ACCELERATE_CONFIG:-configs/accelerate/multi_node.yaml}" \
    --num_machines "$SLURM_NNODES" --num_processes "$((SLURM_NNODES * SLURM_GPUS_ON_NODE))" \
    --main_process_ip "$address" --main_process_port "${PORT:-$((20000 + SLURM_JOB_ID % 10000))}" \
    -m kglink train "$@" &
step=$!
wait "$step"
status=$?
while kill -0 "$step" 2>/dev/null; do  # A signal ends `wait` early.
    wait "$step"
    status=$?
done
rm -f "$LAUNCHER_ID_FILE"

# The same command resumes. SLURM requeues a pre-empted job itself, and a cancelled one must stay cancelled.
if [[ $signal == USR1 && $status != 0 ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
