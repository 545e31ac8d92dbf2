# CoDEx-M with ComplEx on id vectors, mixed with evidence from paths in the graph. It reads no text.
#
#   python scripts/download.py codex-m
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/codex-m.yaml
data_dir: ../data/codex-m

entities:
  entity: {}

pairs:
  links:
    head: entity
    tail: entity
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    decoder: {kind: complex, scale: 0.01}

dim: 768

train:
  epochs: 24
  eval_epochs: 24
  batch_size: 1024
  negatives: {uniform: 1024}
  n3: 0.01
  learning_rate: 0.2
  decay: linear
  mix: {paths: 3}

output: runs/codex-m
