# Which products of two shops are the same? "With kglink auto" in docs/results.md says where the files in FOLDER come from.
#
#   accelerate launch --config_file accelerate_config.yaml -m kglink auto configs/auto/abt-buy.yaml data_dir=FOLDER --minutes 5
data_dir: ../../data/abt-buy

entities:
  abt: {file: abt.csv}
  buy: {file: buy.csv}

pairs:
  same: {head: abt, tail: buy, train: train.csv, valid: valid.csv, test: test.csv}
