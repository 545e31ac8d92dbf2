# WN18RR with a mix of three scores: ComplEx on id vectors, a small network on a frozen MPNet's vectors of the
# entities' texts, and evidence from paths in the graph.
#
#   python scripts/download.py wn18rr
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/wn18rr-text.yaml
data_dir: ../data/wn18rr

entities:
  entity:
    file: entity2text.tsv
    encoders:
      - embedding
      - {kind: transformer, model: sentence-transformers/all-mpnet-base-v2, max_tokens: 48, frozen: true}

pairs:
  links:
    head: entity
    tail: entity
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    scorers:
      - {encoders: [embedding], decoder: complex}
      - {encoders: [transformer], decoder: mlp}

dim: 384

train:
  epochs: 8
  eval_epochs: 8
  negatives: {uniform: 1024, mask: true, weighted: true}
  n3: 0.1
  learning_rate: {tables: 0.5, relations: 0.5, networks: 0.003}
  decay: linear
  mix: {paths: 3}

output: runs/wn18rr-text
