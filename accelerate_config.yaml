# accelerate launch --config_file accelerate_config.yaml -m kglink train CONFIG
#
# MULTI_GPU is right without a GPU too: kglink then runs the processes on the CPU, over gloo.
# (MULTI_CPU needs MPI, and without it silently starts a single process.)
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 2        # with GPUs, pass --num_processes with their number
num_machines: 1
machine_rank: 0
main_process_port: 0    # any free port; several machines need a fixed one, and --main_process_ip
gpu_ids: all
mixed_precision: "no"   # leaves the choice to train.precision; its `auto` follows bf16 or fp16 here
use_cpu: false
