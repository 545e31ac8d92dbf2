# Inductive link prediction: train on one graph, and answer on another with the same relations.
# Id vectors are of no use there, so they get one short epoch, and the trees do the work.
#
#   python scripts/download.py inductive
#   kglink train configs/inductive.yaml data_dir=data/inductive/fb237_v1 output=runs/fb237_v1
#   kglink evaluate runs/fb237_v1 --graph data/inductive/fb237_v1_ind
data_dir: ../data/inductive/fb237_v1

entities:
  entity: {}

pairs:
  links:
    head: entity
    tail: entity
    train: train.txt
    valid: valid.txt
    test: test.txt

dim: 16

train:
  epochs: 1
  rerank: {other_graphs: true}

output: runs/inductive
