# The base of the ablation in docs/results.md for the losses of text: a frozen MiniLM alone, briefly trained.
data_dir: ../../data/wn18rr

entities:
  entity:
    file: entity2text.tsv
    encoders:
      - {kind: transformer, model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 48, frozen: true}

pairs:
  links:
    head: entity
    tail: entity
    train: train.tsv
    valid: valid.tsv
    test: test.tsv

dim: 384

train:
  epochs: 4
  eval_epochs: 4
  decay: linear
  learning_rate: {networks: 0.003}

output: runs/ablation-frozen
