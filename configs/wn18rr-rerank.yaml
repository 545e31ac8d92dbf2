# WN18RR without text: ComplEx mixed with evidence from paths, and a second stage over its best candidates.
#
#   python scripts/download.py wn18rr
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/wn18rr-rerank.yaml
data_dir: ../data/wn18rr

entities:
  entity: {}

pairs:
  links:
    head: entity
    tail: entity
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    decoder: complex

dim: 384

train:
  epochs: 18
  eval_epochs: 18
  batch_size: 1024
  negatives: {uniform: 2048}
  n3: 0.11
  learning_rate: 0.7
  decay: linear
  mix: {paths: 5}
  rerank: true

output: runs/wn18rr-rerank
