resumed:
  1:
    processes: 1
    resumed_from: 7
    losses:
      8: 6.000310897827148
      9: 6.3260345458984375
      10: 5.722686767578125
      11: 5.619487285614014
      12: 5.4197998046875
      13: 5.557431221008301
      14: 5.343672275543213
      15: 5.348034858703613
      16: 5.558977127075195
      17: 5.878188133239746
      18: 5.489594459533691
    settings:
      epochs: 3
      max_steps: null
      seed: 0
      warm_start: null
      batch_size: 32
      batch_tokens: null
      order: random
      divide: null
      accumulation: 2
      workers: 0
      negatives:
        uniform:
          item: 32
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
        networks: 0.01
        transformer: 0.003
      warmup: 9
      decay: cosine
      weight_decay: 0.3
      clip: 3.0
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
    resumed_from: 7
    losses:
      8: 5.930356025695801
      9: 5.594152927398682
      10: 5.464168548583984
      11: 5.319209098815918
      12: 5.42378044128418
      13: 5.224884033203125
      14: 5.107388496398926
      15: 5.404466152191162
      16: 5.689330101013184
      17: 5.595897674560547
      18: 5.2377166748046875
    settings:
      epochs: 3
      max_steps: null
      seed: 0
      warm_start: null
      batch_size: 32
      batch_tokens: null
      order: random
      divide: null
      accumulation: 2
      workers: 0
      negatives:
        uniform:
          item: 32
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
        networks: 0.01
        transformer: 0.003
      warmup: 9
      decay: cosine
      weight_decay: 0.3
      clip: 3.0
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
