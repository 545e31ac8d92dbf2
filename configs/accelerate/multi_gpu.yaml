# One machine, one process for each GPU:
#   accelerate launch --config_file configs/accelerate/multi_gpu.yaml --num_processes 8 -m kglink train CONFIG
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 8        # the number of GPUs
num_machines: 1
machine_rank: 0
main_process_port: 0    # any free port
gpu_ids: all
mixed_precision: "no"   # leaves the choice to train.precision; its `auto` follows bf16 or fp16 here
use_cpu: false
