# CoDEx-S with ComplEx on id vectors, mixed with evidence from paths in the graph. It reads no text.
#
#   python scripts/download.py codex-s
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/codex-s.yaml
data_dir: ../data/codex-s

entities:
  entity: {}

pairs:
  links:
    head: entity
    tail: entity
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    false_triples: {valid: valid_negatives.tsv, test: test_negatives.tsv}
    decoder: {kind: complex, scale: 0.01}

dim: 2048

train:
  epochs: 40
  eval_epochs: 40
  n3: 0.007
  learning_rate: 0.12
  decay: linear
  mix: {paths: 3}

output: runs/codex-s
