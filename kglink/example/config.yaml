# Python's standard library as a graph: which modules import which, what a function raises, and so on.
#
#   kglink inspect config.yaml                  counts, and problems in the data
#   kglink train config.yaml train.epochs=3     any key can be overridden like this
#
# For your own data, copy this file and change `entities` and `pairs`. All else has a default.
# File names are relative to this file. CSV, TSV, JSON Lines, Parquet and xlsx all work.

# Each entity type has a table and encoders, whose vectors are summed.
entities:
  module:
    file: modules.csv
    id: module                  # default: the first column
    # name: title               # a column to show in results, where the ids are not readable
    encoders:
      # Hashed words and pieces of words: fast, with no download. Types with one `share` use the same weights.
      - {kind: ngrams, columns: [name, doc], share: text}
      # Numbers and categories. The kind of each column is guessed from its cells.
      - {kind: features, columns: [lines, kind]}
      # A vector of its own for each entity, learned from its links.
      - {kind: embedding}
  class:
    file: classes.csv
    encoders:
      - {kind: ngrams, columns: [name, doc], share: text}
      - {kind: features, columns: [lines, methods]}     # a blank cell is a missing value
      - {kind: embedding}
  function:
    file: functions.csv
    encoders:
      - {kind: ngrams, columns: [name, doc], share: text}
      # A pretrained language model reads text better. It is a download, and with `frozen: false` it is slow
      # without a GPU:
      # - {kind: transformer, model: sentence-transformers/all-MiniLM-L6-v2, columns: [name, doc], frozen: true}
      # Kinds can be given: number, category, multi (several values in a cell) or vector.
      - {kind: features, columns: {lines: number, arguments: number, traits: multi}}
      - {kind: embedding}

# A pair holds the triples from one entity type to another, and has its own decoder.
pairs:
  imports:
    head: module
    tail: module
    file: imports.csv           # one file, split here; or give `train`, `valid` and `test` files
    columns: {head: module, tail: imported}     # without a `relation` column, the pair's name is the relation
    split: {valid: 0.05, test: 0.05}
    decoder: {kind: complex}    # or dot, distmult, transe, rotate, rescal, mlp
  inherits:
    head: class
    tail: class
    file: inherits.csv
    columns: {head: class, tail: base}
    split: {valid: 0.05, test: 0.05}
    predict: tail               # only ask for a class's base; the default is both sides
  uses:
    head: function
    tail: class
    file: uses.csv
    columns: {head: function, relation: how, tail: class}     # raises, catches or creates
    split: {valid: 0.05, test: 0.05}
    predict: tail
  calls:
    head: function
    tail: function
    file: calls.csv
    columns: {head: caller, tail: called}
    split: {valid: 0.05, test: 0.05}
  defines:
    head: module
    tail: class
    file: defines.csv
    columns: {head: module, tail: class}
    split: none                 # context: trained on, not evaluated
  has_method:
    head: class
    tail: function
    file: methods.csv
    columns: {head: class, tail: function}
    split: none
    weight: 0.5                 # of this pair's loss

dim: 128                        # numbers in a vector

train:
  epochs: 10
  batch_size: 512               # triples in a step, over all processes together
  decay: linear                 # of the learning rates
  n3: 0.1                       # regularisation; raise it if validation gets worse while the loss falls
  seed: 0

wandb: {mode: offline}          # `online` after `wandb login`; every run also writes report.html
output: runs/example
