# The task of ../wordnet-linking.yaml, with no encoders and no settings.
#
#   accelerate launch --config_file accelerate_config.yaml -m kglink auto configs/auto/wordnet-linking.yaml data_dir=FOLDER --minutes 20
data_dir: ../../data/wordnet-linking

entities:
  mention: {file: mentions.tsv}
  sense: {file: senses.tsv}

pairs:
  means:
    head: mention
    tail: sense
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    columns: {head: mention, tail: sense}
    predict: tail
