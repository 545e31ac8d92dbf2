resumed:
  1:
    processes: 1
    resumed_from: 16
    losses:
      17: 5.879273891448975
      18: 5.940607070922852
      19: 5.941357612609863
      20: 6.0844244956970215
      21: 6.073497772216797
      22: 6.273900508880615
      23: 6.040493488311768
      24: 5.26464319229126
      25: 5.773299217224121
      26: 5.877238750457764
      27: 5.906435012817383
      28: 5.8274712562561035
      29: 6.058531284332275
      30: 6.206453323364258
      31: 5.9602251052856445
      32: 6.0811591148376465
    settings:
      epochs: 4
      max_steps: null
      seed: 0
      warm_start: null
      batch_size: 32
      batch_tokens: null
      order: random
      divide: null
      accumulation: 1
      workers: 0
      negatives:
        uniform:
          item: 35
          tag: 12
        in_batch: true
        own: null
        hard: 0
        false_triples: 4
        mask: true
        weighted: false
      mining:
        every: null
        skip: 0
        depth: null
      precision: fp32
      learning_rate:
        tables: 0.05
        relations: 0.05
        networks: 0.02
        transformer: 5.0e-05
      warmup: 0
      decay: none
      weight_decay: 0.0
      clip: null
      n3: 0.031
      l2: 0.0
      mix:
        by_relation: true
        paths: 0
        link_counts: true
      monitor: mrr
      eval_every: null
      eval_epochs: 1
      eval_sample: null
      patience: 5
      log_every: 1
      checkpoint_every: 1000
  2:
    processes: 2
    resumed_from: 16
    losses:
      17: 5.843133926391602
      18: 5.982062339782715
      19: 5.893068313598633
      20: 6.164087295532227
      21: 6.086458683013916
      22: 6.185453414916992
      23: 5.998713493347168
      24: 5.301758766174316
      25: 5.738969802856445
      26: 5.835150718688965
      27: 5.904991149902344
      28: 5.795773506164551
      29: 6.053740501403809
      30: 6.159732818603516
      31: 5.998410224914551
      32: 6.0551438331604
    settings:
      epochs: 4
      max_steps: null
      seed: 0
      warm_start: null
      batch_size: 32
      batch_tokens: null
      order: random
      divide: null
      accumulation: 1
      workers: 0
      negatives:
        uniform:
          item: 35
          tag: 12
        in_batch: true
        own: null
        hard: 0
        false_triples: 4
        mask: true
        weighted: false
      mining:
        every: null
        skip: 0
        depth: null
      precision: fp32
      learning_rate:
        tables: 0.05
        relations: 0.05
        networks: 0.02
        transformer: 5.0e-05
      warmup: 0
      decay: none
      weight_decay: 0.0
      clip: null
      n3: 0.031
      l2: 0.0
      mix:
        by_relation: true
        paths: 0
        link_counts: true
      monitor: mrr
      eval_every: null
      eval_epochs: 1
      eval_sample: null
      patience: 5
      log_every: 1
      checkpoint_every: 1000
scores:
- 19.799144744873047
- 20.415544509887695
- 20.46422576904297
- 20.79806900024414
- 20.32472801208496
- 20.19606590270996
- 20.201566696166992
- 20.08971405029297
- 20.858604431152344
- 21.027963638305664
- 20.433584213256836
- 20.133987426757812
- -0.09102578461170197
- -0.15620674192905426
