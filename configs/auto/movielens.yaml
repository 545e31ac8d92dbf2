# The task of ../movielens.yaml, with the films' titles and genres.
#
#   python scripts/download.py movielens
#   accelerate launch --config_file accelerate_config.yaml -m kglink auto configs/auto/movielens.yaml --minutes 10
data_dir: ../../data/movielens

entities:
  user: {}
  film: {file: movies.csv, id: movieId}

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
