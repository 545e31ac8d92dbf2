resumed:
  1:
    processes: 1
    resumed_from: 9
    losses:
      10: 5.9417805671691895
      11: 4.962313652038574
      12: 5.119962215423584
      13: 4.460342884063721
      14: 4.747775077819824
      15: 4.131042003631592
      16: 4.336589813232422
      17: 3.869842052459717
      18: 3.930272102355957
      19: 3.610074043273926
      20: 3.7974722385406494
      21: 3.4270689487457275
      22: 3.568516731262207
      23: 3.2332234382629395
      24: 3.4881858825683594
      25: 3.1081433296203613
      26: 3.3445944786071777
      27: 2.99684476852417
      28: 3.264539957046509
      29: 2.9433932304382324
      30: 3.073845624923706
      31: 2.823873996734619
      32: 3.069715976715088
      33: 2.7562172412872314
      34: 2.9671764373779297
      35: 2.709599494934082
      36: 2.8652071952819824
      37: 2.6497597694396973
      38: 2.8123130798339844
      39: 2.5971851348876953
      40: 2.8024420738220215
    settings:
      epochs: 60
      max_steps: null
      seed: 0
      warm_start: null
      batch_size: 128
      batch_tokens: null
      order: random
      divide: null
      accumulation: 1
      workers: 0
      negatives:
        uniform:
          item: 35
        in_batch: true
        own: null
        hard: 0
        false_triples: 4
        mask: false
        weighted: true
      mining:
        every: null
        skip: 0
        depth: null
      precision: fp32
      learning_rate:
        tables: 0.19
        relations: 0.19
        networks: 0.001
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
    resumed_from: 9
    losses:
      10: 5.9417805671691895
      11: 4.962313652038574
      12: 5.119962692260742
      13: 4.460343360900879
      14: 4.747775077819824
      15: 4.13104248046875
      16: 4.336589336395264
      17: 3.8698418140411377
      18: 3.930272340774536
      19: 3.6100738048553467
      20: 3.7974724769592285
      21: 3.4270691871643066
      22: 3.568516731262207
      23: 3.2332234382629395
      24: 3.4881858825683594
      25: 3.1081435680389404
      26: 3.344594955444336
      27: 2.996844530105591
      28: 3.2645397186279297
      29: 2.9433934688568115
      30: 3.073845863342285
      31: 2.823873996734619
      32: 3.069716453552246
      33: 2.7562174797058105
      34: 2.967176914215088
      35: 2.709599733352661
      36: 2.8652071952819824
      37: 2.6497600078582764
      38: 2.8123133182525635
      39: 2.5971851348876953
      40: 2.8024420738220215
    settings:
      epochs: 60
      max_steps: null
      seed: 0
      warm_start: null
      batch_size: 128
      batch_tokens: null
      order: random
      divide: null
      accumulation: 1
      workers: 0
      negatives:
        uniform:
          item: 35
        in_batch: true
        own: null
        hard: 0
        false_triples: 4
        mask: false
        weighted: true
      mining:
        every: null
        skip: 0
        depth: null
      precision: fp32
      learning_rate:
        tables: 0.19
        relations: 0.19
        networks: 0.001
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
