# MovieLens without the last fifth of its users. They come after training, through `predict --links`.
#
#   python scripts/download.py movielens
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/movielens-new-users.yaml
#
# `python scripts/benchmark.py new-users` trains this, adds their earlier links, and measures their lists.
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
    where: {rating: {min: 4}, userId: {max: 488}}
    time: timestamp
    split: {by: time, valid: 0.1, test: 0.2, per: head}
    predict: tail

train:
  rerank: true

output: runs/movielens-new-users
