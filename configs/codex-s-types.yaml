# CoDEx-S with its entity types as a second kind of entity, which has text as well as ids.
# Besides CoDEx-S, FOLDER needs types.jsonl and entity_types.csv: see "Other tasks" in docs/results.md.
#
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/codex-s-types.yaml data_dir=FOLDER
data_dir: ../data/codex-s

entities:
  entity: {}
  type:
    file: types.jsonl
    name: label
    encoders:
      - {kind: ngrams, columns: [label, description], buckets: 16384}
      - {kind: embedding}

pairs:
  links:
    head: entity
    tail: entity
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    false_triples: {valid: valid_negatives.tsv, test: test_negatives.tsv}
  has_type:
    head: entity
    tail: type
    file: entity_types.csv
    columns: {head: entity, tail: type}
    split: none                 # only trained on, so that the metrics stay those of the published benchmark
    predict: tail

output: runs/codex-s-types
