# The base of the ablation in docs/results.md for queries as text: MiniLM, fine-tuned on a tenth of an epoch.
data_dir: ../../data/wn18rr

entities:
  entity:
    file: entity2text.tsv
    encoders:
      - {kind: transformer, model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 32, dropout: 0}

pairs:
  links:
    head: entity
    tail: entity
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    query: {relations: relation2text.tsv}

train:
  max_steps: 30
  batch_size: 256
  negatives: {uniform: 0}
  learning_rate: {transformer: 3e-4}
  warmup: 5
  decay: linear
  clip: 1

output: runs/ablation-fine-tuned
