entities:
  item:
    encoders:
    - embedding
    - kind: parts:Waves
      dropout: 0.3
  tag: {}
pairs:
  links:
    head: item
    tail: item
    train: train.csv
    valid: valid.csv
    test: test.csv
    scorers:
    - encoders:
      - embedding
      decoder: parts:Biased
      normalize: false
    - encoders:
      - Waves
      decoder: mlp
  tagged:
    head: item
    tail: tag
    file: tagged.csv
    decoder: rescal
dim: 8
train:
  epochs: 2
  batch_size: 32
  learning_rate:
    networks: 0.02
  precision: fp32
  log_every: 1
wandb:
  mode: disabled
output: run
