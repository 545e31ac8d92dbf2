# Several machines that share the run's `output`. On each, with its own rank from 0 and the address of rank 0:
#   accelerate launch --config_file configs/accelerate/multi_node.yaml --machine_rank RANK \
#     --main_process_ip ADDRESS -m kglink train CONFIG
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 16       # the number of GPUs on all machines together
num_machines: 2
machine_rank: 0
main_process_port: 29500
rdzv_backend: static
same_network: true
gpu_ids: all
mixed_precision: "no"   # leaves the choice to train.precision; its `auto` follows bf16 or fp16 here
use_cpu: false
