data_dir: ../data/cora

entities:
  paper:
    file: papers.tsv
    encoders:
      - {kind: features, columns: {words: multi}}
      - {kind: neighbours, layers: 2, fanout: [15, 5]}

pairs:
  cites:
    head: paper
    tail: paper
    symmetric: true
    train: train.tsv
    valid: valid.tsv
    test: test.tsv
    false_triples: {valid: valid_negatives.tsv, test: test_negatives.tsv}

output: runs/cora
