# WN18RR on GPUs. As in SimKGC, one fine-tuned BERT-base reads the queries and another the candidates. Their score
# is mixed with ComplEx and with evidence from paths in the graph.
# NOT MEASURED: it has only run for a few steps on a CPU, and its settings are not tuned.
#
#   python scripts/download.py wn18rr
#   accelerate launch --config_file accelerate_config.yaml --num_processes 4 -m kglink train configs/wn18rr-bert.yaml
#
# If memory is short, raise train.accumulation. A step then runs in micro-batches, with the same triples and negatives.
data_dir: ../data/wn18rr

entities:
  entity:
    file: entity2text.tsv
    encoders:
      - embedding
      - {kind: transformer, name: candidates, model: google-bert/bert-base-uncased, max_tokens: 50}
      - {kind: transformer, name: queries, model: google-bert/bert-base-uncased, max_tokens: 64}

pairs:
  links:
    head: entity
    tail: entity
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    scorers:
      - {encoders: [embedding], decoder: complex}
      - encoders: [candidates]
        query: {encoder: queries, relations: relation2text.tsv, neighbours: 3}
        loss: {kind: softmax, margin: 0.4}
        learn_temperature: true

train:
  epochs: 50
  eval_epochs: 5
  batch_size: 1024
  negatives: {uniform: 0, own: true}
  n3: 0.1
  learning_rate: {tables: 0.5, relations: 0.5, transformer: 5e-5}
  warmup: 400
  decay: linear
  clip: 10
  mix: {paths: 3}

output: runs/wn18rr-bert
