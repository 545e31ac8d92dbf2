# A sweep over the settings that matter most for id vectors. Run it here, with no account:
#
#   kglink tune data/example/config.yaml configs/sweep.yaml
#
# The format is wandb's, so its agents can run this file too. See docs/tuning.md.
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

# The rest is only for wandb's agents. Each trial needs a folder of its own, named after its wandb run. The agent
# does not expand variables, so the command goes through a shell.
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
