data_dir: ..
entities:
  item:
    encoders:
    - kind: embedding
    - kind: parts:Waves
      dropout: 0.3
  tag: {}
pairs:
  links:
    scorers:
    - decoder:
        kind: parts:Biased
      normalize: false
      encoders:
      - embedding
    - decoder:
        kind: mlp
      encoders:
      - Waves
    train: train.csv
    valid: valid.csv
    test: test.csv
    head: item
    tail: item
  tagged:
    decoder:
      kind: rescal
    file: tagged.csv
    head: item
    tail: tag
dim: 8
train:
  epochs: 2
  max_steps: null
  seed: 0
  warm_start: null
  batch_size: 32
  batch_tokens: null
  order: random
  divide: null
  accumulation: 1
  workers: 0
  negatives:
    uniform:
      item: 35
      tag: 12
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
    networks: 0.02
    transformer: 5.0e-05
  warmup: 0
  decay: none
  weight_decay: 0.0
  clip: null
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
