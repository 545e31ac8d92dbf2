entities:
  item:
    file: items.csv
    encoders:
    - kind: transformer
      model: bert
      columns:
      - text
      dropout: 0.2
    - kind: embedding
      dropout: 0.4
      scale: 0.3
pairs:
  links:
    head: item
    tail: item
    train: train.csv
    valid: valid.csv
    test: test.csv
    query:
      relations:
        next: baran
        like: badil
      neighbours: 2
train:
  epochs: 3
  batch_size: 32
  accumulation: 2
  learning_rate:
    networks: 0.01
    transformer: 0.003
  warmup: 9
  decay: cosine
  clip: 3.0
  weight_decay: 0.3
  precision: fp32
  log_every: 1
wandb:
  mode: disabled
output: run
