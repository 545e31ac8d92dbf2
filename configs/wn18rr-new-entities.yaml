# WN18RR with a tenth of its entities held out, to measure predictions for entities that training never saw.
# The model knows an entity only by its text, which a frozen MiniLM reads.
#
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/wn18rr-new-entities.yaml data_dir=FOLDER
data_dir: ../data/wn18rr

entities:
  entity:
    file: entity2text.tsv
    encoders:
      - {kind: transformer, model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 48, frozen: true}

pairs:
  links:
    head: entity
    tail: entity
    file: [train.tsv, valid.tsv, test.tsv]
    split: {by: head, valid: 0.05, test: 0.05}

train:
  epochs: 4
  eval_epochs: 4
  decay: linear
  learning_rate: {networks: 0.003}

output: runs/wn18rr-new-entities
