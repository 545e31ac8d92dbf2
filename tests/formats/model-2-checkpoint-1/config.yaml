data_dir: .
entities:
  paper:
    file: papers.csv
    encoders:
    - kind: transformer
      model: bert
      share: text
      name: text
      columns:
      - title
    - kind: features
      columns:
        year: number
    - kind: embedding
  author:
    file: authors.csv
    name: name
  topic:
    file: topics.csv
    encoders:
    - kind: transformer
      model: bert
      share: text
      name: text
      columns:
      - label
    - kind: ngrams
      buckets: 53
pairs:
  wrote:
    train: wrote-train.csv
    valid:
    - wrote-valid.csv
    - wrote-test.csv
    test: null
    extras:
      weight: weight
    head: author
    tail: paper
  about:
    train: about-train.csv
    valid: about-valid.csv
    test: about-test.csv
    predict: tail
    head: paper
    tail: topic
  related:
    train: related-train.csv
    valid: related-valid.csv
    test: related-test.csv
    symmetric:
    - like
    head: paper
    tail: paper
  advises:
    train: advises-train.csv
    weight: 0.5
    head: author
    tail: author
dim: 8
train:
  epochs: 2
  max_steps: 9
  seed: 0
  warm_start: null
  batch_size: 16
  batch_tokens: null
  order: random
  divide: null
  accumulation: 1
  workers: 0
  negatives:
    uniform:
      paper: 5
      author: 5
      topic: 5
    in_batch: true
    own: null
    hard: 2
    false_triples: 4
    mask: true
    weighted: false
  mining:
    every: 100
    skip: 0
    depth: null
  precision: fp32
  learning_rate:
    tables: 0.05
    relations: 0.05
    networks: 0.001
    transformer: 5.0e-05
  warmup: 0
  decay: none
  weight_decay: 0.0
  clip: null
  n3: 0.1
  l2: 0.0
  mix:
    by_relation: true
    paths: 3
    link_counts: true
  monitor: mrr
  eval_every: null
  eval_epochs: 1
  eval_sample: null
  patience: 5
  log_every: 1
  checkpoint_every: 1000
  report_to:
  - wandb
wandb:
  mode: disabled
  project: kglink
  entity: null
  name: null
  tags: []
  artifact: false
output: run
