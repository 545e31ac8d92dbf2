# WN18RR with ComplEx on id vectors alone. It uses no text, and no evidence from paths.
#
#   python scripts/download.py wn18rr
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/wn18rr-complex.yaml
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

dim: 768

train:
  epochs: 36
  eval_epochs: 36
  batch_size: 1024
  negatives: {uniform: 4096}
  n3: 0.11
  learning_rate: 0.7
  decay: linear

output: runs/wn18rr-complex
