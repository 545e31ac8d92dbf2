# A wandb sweep. Start each agent with the data to train on: a config, a folder or a triple file.
#
#   wandb sweep --project kglink configs/sweep.yaml
#   SOURCE=data/example/config.yaml wandb agent ENTITY/kglink/SWEEP_ID
method: bayes
metric: {name: valid/mrr, goal: maximize}
run_cap: 30

# Any dotted key of a config can stand here.
parameters:
  dim: {values: [128, 256, 512]}
  train.batch_size: {values: [256, 512, 1024]}
  train.learning_rate.tables: {distribution: log_uniform_values, min: 0.02, max: 0.5}
  train.n3: {distribution: log_uniform_values, min: 0.001, max: 0.3}
  train.negatives.uniform: {values: [256, 1024, 4096]}

# Each trial needs a folder of its own, named after its wandb run. The agent does not expand variables, so the
# command goes through a shell.
# For several processes, replace `kglink` by `accelerate launch --config_file accelerate_config.yaml -m kglink`.
program: kglink
command:
  - sh
  - -c
  - >-
    exec kglink train "${SOURCE:?name the data to train on}"
    wandb.mode=online "wandb.name=trial-$WANDB_RUN_ID" "output=runs/sweep-$WANDB_SWEEP_ID/$WANDB_RUN_ID" "$@"
  - sh
  - ${args}
