data_dir: ..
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
    query:
      relations:
        next: baran
        like: badil
      neighbours: 2
    train: train.csv
    valid: valid.csv
    test: test.csv
    head: item
    tail: item
train:
  epochs: 3
  max_steps: null
  seed: 0
  warm_start: null
  batch_size: 32
  batch_tokens: null
  order: random
  divide: null
  accumulation: 2
  workers: 0
  negatives:
    uniform:
      item: 32
    in_batch: true
    own: null
    hard: 0
    false_triples: 4
    mask: true
    weighted: false
  mining:
    every: null
    skip: 0
    depth: null
  precision: fp32
  learning_rate:
    tables: 0.05
    relations: 0.05
    networks: 0.01
    transformer: 0.003
  warmup: 9
  decay: cosine
  weight_decay: 0.3
  clip: 3.0
  n3: 0.031
  l2: 0.0
  mix:
    by_relation: true
    paths: 0
    link_counts: true
  monitor: mrr
  eval_every: null
  eval_epochs: 1
  eval_sample: null
  patience: 5
  log_every: 1
  checkpoint_every: 1000
wandb:
  mode: disabled
  project: kglink
  entity: null
  name: null
  tags: []
  artifact: false
output: run
dim: 16
