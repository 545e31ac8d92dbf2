# Entity linking: given a sentence, find which of 40,943 WordNet senses it uses. One MiniLM reads both the sentences
# and the senses' definitions. "Other tasks" in docs/results.md says how the files in FOLDER are made.
#
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/wordnet-linking.yaml data_dir=FOLDER
data_dir: ../data/wordnet-linking

entities:
  mention:
    file: mentions.tsv
    name: sentence
    encoders:
      - &minilm {kind: transformer, model: sentence-transformers/all-MiniLM-L6-v2, max_tokens: 32, dropout: 0, share: text}
  sense:
    file: senses.tsv
    name: definition
    encoders: [*minilm]

pairs:
  means:
    head: mention
    tail: sense
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    columns: {head: mention, tail: sense}
    predict: tail

train:
  epochs: 2
  batch_size: 128
  negatives: {uniform: 0, hard: 1}
  mining: {depth: 4}
  learning_rate: {transformer: 1e-4}
  warmup: 15
  decay: linear
  clip: 1

output: runs/wordnet-linking
