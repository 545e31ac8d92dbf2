# Which events will happen tomorrow? ICEWS14 (Boschee et al. 2015), as Li et al. 2021 split it by time.
#
#   python scripts/download.py icews14
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/icews14.yaml
data_dir: ../data/icews14

entities:
  entity: {}

pairs:
  events:
    head: entity
    tail: entity
    train: train.txt
    valid: valid.txt
    test: test.txt
    columns: {head: 1, relation: 2, tail: 3}
    time: 4    # hours since the start of 2014
    repeats: true

dim: 128

train:
  epochs: 8
  eval_epochs: 8
  rerank: {shortlist: 100}

output: runs/icews14
