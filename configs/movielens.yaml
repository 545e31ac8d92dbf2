# Which films will a user like next? MovieLens (Harper and Konstan 2015), with each user's last ratings held out.
#
#   python scripts/download.py movielens
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/movielens.yaml
data_dir: ../data/movielens

entities:
  user: {}
  film: {}

pairs:
  likes:
    head: user
    tail: film
    file: ratings.csv
    columns: {head: userId, tail: movieId}
    where: {rating: {min: 4}}
    time: timestamp
    split: {by: time, valid: 0.1, test: 0.2, per: head}
    predict: tail

train:
  rerank: true

output: runs/movielens
