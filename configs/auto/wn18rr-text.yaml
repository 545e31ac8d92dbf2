# WN18RR with the texts of its entities.
#
#   python scripts/download.py wn18rr
#   accelerate launch --config_file accelerate_config.yaml -m kglink auto configs/auto/wn18rr-text.yaml --minutes 21
data_dir: ../../data/wn18rr

entities:
  entity: {file: entity2text.tsv}

pairs:
  links: {head: entity, tail: entity, train: train.tsv, valid: valid.tsv, test: test.tsv}
