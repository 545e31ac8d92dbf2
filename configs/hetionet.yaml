# Which diseases might a drug treat? A sample of Hetionet (Himmelstein et al. 2017), a biomedical graph of 11 types.
#
#   python scripts/download.py hetionet
#   accelerate launch --config_file accelerate_config.yaml -m kglink train configs/hetionet.yaml
data_dir: ../data/hetionet

nodes: {file: nodes.tsv, id: id, type: kind, name: name}
edges:
  file: edges-5k.sif.gz
  columns: {head: source, relation: metaedge, tail: target}
  symmetric: [CrC, DrD, GcG, GiG]    # resembles, covaries and interacts
  split: {valid: 0, test: 0}

pairs:
  # CtD is "treats" and CpD is "palliates". Only these are held out.
  treats: {head: Compound, tail: Disease, predict: tail, split: {valid: 0.15, test: 0.15}}

dim: 128

train:
  rerank: true

output: runs/hetionet
