# Which papers cite each other? Cora (Sen et al. 2008), by message passing over the papers' words.
#
#   python scripts/download.py cora
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/cora.yaml
data_dir: ../data/cora

entities:
  paper:
    file: papers.tsv
    encoders:
      - {kind: features, columns: {words: multi}}
      - {kind: neighbours, layers: 2, fanout: [15, 5]}

pairs:
  cites:
    head: paper
    tail: paper
    symmetric: true
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    false_triples: {valid: valid_negatives.tsv, test: test_negatives.tsv}
    scorers:
      - {decoder: dot, temperature: 0.2}

train:
  epochs: 12
  eval_epochs: 12
  batch_size: 256
  learning_rate: {networks: 0.003}
  decay: linear

output: runs/cora
