# Shards fine-tuned transformers, with their gradients and AdamW state, over all processes:
#   accelerate launch --config_file configs/accelerate/fsdp.yaml --num_processes 8 -m kglink train CONFIG
# For several machines add --num_machines, --machine_rank, --main_process_ip and --main_process_port.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP   # gather one layer at a time
  fsdp_reshard_after_forward: true                # false: one gather less, but all layers stay in memory
  fsdp_activation_checkpointing: false
  fsdp_cpu_ram_efficient_loading: false
  fsdp_offload_params: false
num_processes: 8        # the number of GPUs on all machines together
num_machines: 1
machine_rank: 0
main_process_port: 0    # any free port
rdzv_backend: static
same_network: true
gpu_ids: all
mixed_precision: "no"   # leaves the choice to train.precision; its `auto` follows bf16 or fp16 here
use_cpu: false
