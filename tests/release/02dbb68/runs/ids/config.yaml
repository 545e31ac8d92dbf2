entities:
  item: {}
pairs:
  links:
    head: item
    tail: item
    train: train.csv
    valid: valid.csv
    test: test.csv
train:
  precision: fp32
  log_every: 1
wandb:
  mode: disabled
output: run
