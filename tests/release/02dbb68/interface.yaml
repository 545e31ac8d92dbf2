Adversarial():
  'margin': {default: 0.0, position: 0}
  'sharpness': {default: 1.0, position: 1}
Adversarial.forward():
  'self': {position: 0, required: true}
  'positives': {position: 1, required: true}
  'negatives': {position: 2, required: true}
Adversarial.of_outputs():
  'self': {position: 0, required: true}
  'outputs': {position: 1, required: true}
  'extras': {position: 2, required: true}
Batch:
  'entities': {}
  'pairs': {}
  'extras': {}
  'pools': {}
  'known': {}
  'totals': {}
  'next': {}
Batch():
  'entities': {position: 0, required: true}
  'pairs': {position: 1, required: true}
  'extras': {position: 2, required: true}
  'pools': {position: 3, required: true}
  'known': {position: 4, required: true}
  'totals': {position: 5, required: true}
  'next': {position: 6, required: true}
Batch.entities[type]:
  'ids': {}
  'inputs': {}
Batch.pools[type]:
  'ids': {}
  'counts': {}
  'provided': {}
  'log_weights': {}
Batch.to():
  'self': {position: 0, required: true}
  'device': {position: 1, required: true}
Callback(): {}
Callback.on_end():
  'self': {position: 0, required: true}
  'trainer': {position: 1, required: true}
  'metrics': {position: 2, required: true}
Callback.on_log():
  'self': {position: 0, required: true}
  'trainer': {position: 1, required: true}
  'record': {position: 2, required: true}
Callback.on_start():
  'self': {position: 0, required: true}
  'trainer': {position: 1, required: true}
Callback.on_step():
  'self': {position: 0, required: true}
  'trainer': {position: 1, required: true}
Catalogue():
  'graph': {position: 0, required: true}
  'vectors': {position: 1, required: true}
  'decoders': {position: 2, required: true}
Collate():
  'graph': {position: 0, required: true}
  'inputs': {default: null, position: 1}
Collate.__call__():
  'self': {position: 0, required: true}
  'share': {position: 1, required: true}
ComplEx():
  'scale': {default: 1.0, position: 0}
ComplEx.build():
  'self': {position: 0, required: true}
  'relations': {position: 1, required: true}
  'dim': {position: 2, required: true}
ComplEx.candidates():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
ComplEx.factors():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
ComplEx.outputs():
  'self': {position: 0, required: true}
  'heads': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'tails': {position: 3, required: true}
ComplEx.queries():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
ComplEx.relation_factors():
  'self': {position: 0, required: true}
ComplEx.score():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
ComplEx.score_each():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
ComplEx.start_as_identity():
  'self': {position: 0, required: true}
Decoder(): {}
Decoder.build():
  'self': {position: 0, required: true}
  'relations': {position: 1, required: true}
  'dim': {position: 2, required: true}
Decoder.candidates():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
Decoder.factors():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
Decoder.outputs():
  'self': {position: 0, required: true}
  'heads': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'tails': {position: 3, required: true}
Decoder.queries():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
Decoder.relation_factors():
  'self': {position: 0, required: true}
Decoder.score():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
Decoder.score_each():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
Decoder.start_as_identity():
  'self': {position: 0, required: true}
DistMult(): {}
DistMult.build():
  'self': {position: 0, required: true}
  'relations': {position: 1, required: true}
  'dim': {position: 2, required: true}
DistMult.candidates():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
DistMult.factors():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
DistMult.outputs():
  'self': {position: 0, required: true}
  'heads': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'tails': {position: 3, required: true}
DistMult.queries():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
DistMult.relation_factors():
  'self': {position: 0, required: true}
DistMult.score():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
DistMult.score_each():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
DistMult.start_as_identity():
  'self': {position: 0, required: true}
Dot(): {}
Dot.build():
  'self': {position: 0, required: true}
  'relations': {position: 1, required: true}
  'dim': {position: 2, required: true}
Dot.candidates():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
Dot.factors():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
Dot.outputs():
  'self': {position: 0, required: true}
  'heads': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'tails': {position: 3, required: true}
Dot.queries():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
Dot.relation_factors():
  'self': {position: 0, required: true}
Dot.score():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
Dot.score_each():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
Dot.start_as_identity():
  'self': {position: 0, required: true}
Embedding:
  'columns': {}
  'fitted': {}
Embedding():
  'dropout': {default: 0.25}
  'scale': {default: 0.001}
  'name': {default: null}
Embedding.build():
  'self': {position: 0, required: true}
  'dim': {position: 1, required: true}
Embedding.cache_key():
  'self': {position: 0, required: true}
Embedding.costs():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Embedding.fit():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Embedding.forward():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Embedding.load_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Embedding.prepare():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Embedding.save_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Encoded:
  'vectors': {}
  'states': {}
  'mask': {}
Encoded():
  'vectors': {position: 0, required: true}
  'states': {default: null, position: 1}
  'mask': {default: null, position: 2}
Encoder:
  'columns': {}
  'fitted': {}
Encoder():
  'columns': {default: [], position: 0}
  'share': {default: null}
  'name': {default: null}
Encoder.build():
  'self': {position: 0, required: true}
  'dim': {position: 1, required: true}
Encoder.cache_key():
  'self': {position: 0, required: true}
Encoder.costs():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Encoder.fit():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Encoder.forward():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Encoder.load_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Encoder.prepare():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Encoder.save_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Entities:
  'ids': {}
  'index': {}
  'degree': {}
Entities():
  'type': {position: 0, required: true}
  'table': {position: 1, required: true}
  'id_column': {position: 2, required: true}
  'degree': {position: 3, required: true}
  'name_column': {default: null, position: 4}
  'source': {default: '', position: 5}
  'start': {default: 0, position: 6}
  'link_columns': {default: [], position: 7}
Entities.column():
  'self': {position: 0, required: true}
  'name': {position: 1, required: true}
Entities.texts():
  'self': {position: 0, required: true}
  'columns': {position: 1, required: true}
  'separator': {default: ' ', position: 2}
Features:
  'columns': {}
  'fitted': {}
Features():
  'columns': {default: [], position: 0}
  'decimal': {default: null}
  'separator': {default: null}
  'bins': {default: 16}
  'max_categories': {default: 10000}
  'share': {default: null}
  'name': {default: null}
Features.build():
  'self': {position: 0, required: true}
  'dim': {position: 1, required: true}
Features.cache_key():
  'self': {position: 0, required: true}
Features.costs():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Features.fit():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Features.forward():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Features.load_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Features.prepare():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Features.save_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Graph:
  'schema': {}
  'entities': {}
  'fingerprint': {}
Graph():
  'folder': {position: 0, required: true}
  'streams': {default: null, position: 1}
  'newcomers': {default: null, position: 2}
Graph.cached():
  'self': {position: 0, required: true}
  'key': {position: 1, required: true}
  'build': {position: 2, required: true}
Graph.describe():
  'self': {position: 0, required: true}
Graph.extras():
  'self': {position: 0, required: true}
  'pair': {position: 1, required: true}
  'split': {position: 2, required: true}
Graph.false_triples():
  'self': {position: 0, required: true}
  'pair': {position: 1, required: true}
  'split': {position: 2, required: true}
Graph.from_path():
  'path': {position: 0, required: true}
Graph.from_pyg():
  'data': {position: 0, required: true}
  '**': {}
Graph.from_pykeen():
  'train': {position: 0, required: true}
  'valid': {default: null, position: 1}
  'test': {default: null, position: 2}
  '**': {}
Graph.from_tables():
  'entities': {default: null, position: 0}
  'pairs': {default: null, position: 1}
  'nodes': {default: null}
  'edges': {default: null}
  'data_dir': {default: .}
  'strict': {default: true}
Graph.known():
  'self': {position: 0, required: true}
  'pair': {position: 1, required: true}
  'side': {position: 2, required: true}
  'which': {position: 3, required: true}
Graph.known(...).among():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'candidates': {position: 3, required: true}
Graph.known(...).between():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'start': {position: 3, required: true}
  'stop': {position: 4, required: true}
Graph.known(...).contains():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'answers': {position: 3, required: true}
Graph.known(...).of():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
Graph.open():
  'folder': {position: 0, required: true}
Graph.report():
  'self': {position: 0, required: true}
Graph.save():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
  'columns': {default: null, position: 2}
Graph.stream():
  'self': {position: 0, required: true}
  'pair': {position: 1, required: true}
Graph.stream(...).chunks():
  'self': {position: 0, required: true}
  'start': {default: 0, position: 1}
Graph.triples():
  'self': {position: 0, required: true}
  'pair': {position: 1, required: true}
  'split': {position: 2, required: true}
Graph.with_entities():
  'self': {position: 0, required: true}
  'type': {position: 1, required: true}
  'source': {position: 2, required: true}
InputError(): {}
Interrupted(): {}
KglinkError(): {}
LinkPredictor:
  'world': {}
LinkPredictor():
  'schema': {position: 0, required: true}
  'encoders': {default: null, position: 1}
  'decoders': {default: null, position: 2}
  'dim': {default: null}
LinkPredictor.add_entities():
  'self': {position: 0, required: true}
  'type': {position: 1, required: true}
  'table': {position: 2, required: true}
LinkPredictor.embed():
  'self': {position: 0, required: true}
  'type': {default: null, position: 1}
LinkPredictor.embed_search():
  'self': {position: 0, required: true}
  'relation': {default: null, position: 1}
  'pair': {default: null}
  'side': {default: null}
LinkPredictor.evaluate():
  'self': {position: 0, required: true}
  'split': {default: test, position: 1}
  'sample': {default: null}
  'candidates': {default: null}
  'metrics': {default: []}
LinkPredictor.from_pretrained():
  'name': {position: 0, required: true}
  'custom': {default: []}
  'device': {default: null}
  'distributed': {default: false}
  '**': {}
LinkPredictor.missing_links():
  'self': {position: 0, required: true}
  'relation': {default: null, position: 1}
  'pair': {default: null}
  '**': {}
LinkPredictor.outputs():
  'self': {position: 0, required: true}
  'triples': {position: 1, required: true}
  'relation': {default: null, position: 2}
  'pair': {default: null}
LinkPredictor.predict():
  'self': {position: 0, required: true}
  'head': {default: null, position: 1}
  'relation': {default: null, position: 2}
  'tail': {default: null, position: 3}
  'pair': {default: null}
  'top_k': {default: 10}
  'include_known': {default: false}
  'candidates': {default: null}
  'min_probability': {default: null}
LinkPredictor.predict_many():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'relation': {default: null, position: 2}
  'pair': {default: null}
  '**': {}
LinkPredictor.predict_text():
  'self': {position: 0, required: true}
  'text': {position: 1, required: true}
  'relation': {default: null, position: 2}
  'pair': {default: null}
  'side': {default: null}
  '**': {}
LinkPredictor.push_to_hub():
  'self': {position: 0, required: true}
  'repo_id': {position: 1, required: true}
  '**': {}
LinkPredictor.save_pretrained():
  'self': {position: 0, required: true}
  'save_directory': {position: 1, required: true}
  '**': {}
LinkPredictor.score():
  'self': {position: 0, required: true}
  'triples': {position: 1, required: true}
  'relation': {default: null, position: 2}
  'pair': {default: null}
Loss(): {}
Loss.forward():
  'self': {position: 0, required: true}
  'positives': {position: 1, required: true}
  'negatives': {position: 2, required: true}
Loss.of_outputs():
  'self': {position: 0, required: true}
  'outputs': {position: 1, required: true}
  'extras': {position: 2, required: true}
MLP():
  'hidden': {default: null, position: 0}
MLP.build():
  'self': {position: 0, required: true}
  'relations': {position: 1, required: true}
  'dim': {position: 2, required: true}
MLP.candidates():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
MLP.factors():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
MLP.outputs():
  'self': {position: 0, required: true}
  'heads': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'tails': {position: 3, required: true}
MLP.queries():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
MLP.relation_factors():
  'self': {position: 0, required: true}
MLP.score():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
MLP.score_each():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
MLP.start_as_identity():
  'self': {position: 0, required: true}
Margin():
  'margin': {default: 1.0, position: 0}
Margin.forward():
  'self': {position: 0, required: true}
  'positives': {position: 1, required: true}
  'negatives': {position: 2, required: true}
Margin.of_outputs():
  'self': {position: 0, required: true}
  'outputs': {position: 1, required: true}
  'extras': {position: 2, required: true}
Metric:
  'name': {}
  'higher_is_better': {}
Metric(): {}
Metric.of_outputs():
  'self': {position: 0, required: true}
  'outputs': {position: 1, required: true}
  'extras': {position: 2, required: true}
Metric.of_ranks():
  'self': {position: 0, required: true}
  'ranks': {position: 1, required: true}
Negatives():
  'uniform': {default: auto}
  'in_batch': {default: true}
  'own': {default: null}
  'hard': {default: 0}
  'false_triples': {default: 4}
  'mask': {default: null}
  'weighted': {default: null}
Ngrams:
  'columns': {}
  'fitted': {}
Ngrams():
  'columns': {default: [], position: 0}
  'sizes': {default: [3, 4]}
  'buckets': {default: 65536}
  'max_tokens': {default: 64}
  'share': {default: null}
  'name': {default: null}
Ngrams.build():
  'self': {position: 0, required: true}
  'dim': {position: 1, required: true}
Ngrams.cache_key():
  'self': {position: 0, required: true}
Ngrams.costs():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Ngrams.fit():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Ngrams.forward():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Ngrams.load_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Ngrams.prepare():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Ngrams.save_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Ragged():
  'values': {position: 0, required: true}
  'offsets': {position: 1, required: true}
Ragged.from_lists():
  'rows': {position: 0, required: true}
  'dtype': {default: <class 'numpy.int32'>, position: 1}
Rescal(): {}
Rescal.build():
  'self': {position: 0, required: true}
  'relations': {position: 1, required: true}
  'dim': {position: 2, required: true}
Rescal.candidates():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
Rescal.factors():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
Rescal.outputs():
  'self': {position: 0, required: true}
  'heads': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'tails': {position: 3, required: true}
Rescal.queries():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
Rescal.relation_factors():
  'self': {position: 0, required: true}
Rescal.score():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
Rescal.score_each():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
Rescal.start_as_identity():
  'self': {position: 0, required: true}
RotatE():
  'norm': {default: 2, position: 0}
RotatE.build():
  'self': {position: 0, required: true}
  'relations': {position: 1, required: true}
  'dim': {position: 2, required: true}
RotatE.candidates():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
RotatE.factors():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
RotatE.outputs():
  'self': {position: 0, required: true}
  'heads': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'tails': {position: 3, required: true}
RotatE.queries():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
RotatE.relation_factors():
  'self': {position: 0, required: true}
RotatE.score():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
RotatE.score_each():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
RotatE.start_as_identity():
  'self': {position: 0, required: true}
Sampler:
  'cursor': {}
Sampler():
  'graph': {position: 0, required: true}
  'batch_size': {default: 512, position: 1}
  'rank': {default: 0}
  'processes': {default: 1}
  'seed': {default: 0}
  'order': {default: random}
  'negatives': {default: null}
  'batch_tokens': {default: null}
  'costs': {default: null}
  'divide': {default: null}
Sampler.__iter__():
  'self': {position: 0, required: true}
Sampler.set_epoch():
  'self': {position: 0, required: true}
  'epoch': {position: 1, required: true}
Schema:
  'entities': {}
  'pairs': {}
Schema():
  'entities': {position: 0, required: true}
  'pairs': {position: 1, required: true}
Schema.pairs[name]:
  'head': {}
  'tail': {}
  'relations': {}
Scorer():
  'decoder': {default: null, position: 0}
  'encoders': {default: null}
  'loss': {default: null}
  'normalize': {default: null}
  'temperature': {default: null}
  'learn_temperature': {default: false}
  'weight': {default: null}
  'query': {default: null}
Softmax():
  'margin': {default: 0.0, position: 0}
Softmax.forward():
  'self': {position: 0, required: true}
  'positives': {position: 1, required: true}
  'negatives': {position: 2, required: true}
Softmax.of_outputs():
  'self': {position: 0, required: true}
  'outputs': {position: 1, required: true}
  'extras': {position: 2, required: true}
Trainer:
  'step': {}
  'model': {}
  'graph': {}
  'args': {}
  'world': {}
Trainer():
  'model': {position: 0, required: true}
  'graph': {position: 1, required: true}
  'args': {default: null, position: 2}
  'metrics': {default: []}
  'callbacks': {default: []}
  'config': {default: null}
Trainer.stop():
  'self': {position: 0, required: true}
Trainer.train():
  'self': {position: 0, required: true}
TrainingArguments():
  'epochs': {default: null}
  'max_steps': {default: null}
  'seed': {default: 0}
  'warm_start': {default: null}
  'batch_size': {default: null}
  'batch_tokens': {default: null}
  'order': {default: random}
  'divide': {default: null}
  'accumulation': {default: 1}
  'workers': {default: null}
  'negatives': {default: {}}
  'mining': {default: {}}
  'precision': {default: auto}
  'learning_rate': {default: {}}
  'warmup': {default: 0}
  'decay': {default: none}
  'weight_decay': {default: 0.0}
  'clip': {default: null}
  'n3': {default: null}
  'l2': {default: 0.0}
  'mix': {default: {}}
  'monitor': {default: mrr}
  'eval_every': {default: null}
  'eval_epochs': {default: null}
  'eval_sample': {default: null}
  'patience': {default: 5}
  'log_every': {default: 10}
  'checkpoint_every': {default: 1000}
  'output': {default: runs/kglink}
  'wandb': {default: {}}
  'overwrite': {default: false}
TransE():
  'norm': {default: 2, position: 0}
TransE.build():
  'self': {position: 0, required: true}
  'relations': {position: 1, required: true}
  'dim': {position: 2, required: true}
TransE.candidates():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
TransE.factors():
  'self': {position: 0, required: true}
  'vectors': {position: 1, required: true}
TransE.outputs():
  'self': {position: 0, required: true}
  'heads': {position: 1, required: true}
  'relations': {position: 2, required: true}
  'tails': {position: 3, required: true}
TransE.queries():
  'self': {position: 0, required: true}
  'given': {position: 1, required: true}
  'relations': {position: 2, required: true}
TransE.relation_factors():
  'self': {position: 0, required: true}
TransE.score():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
TransE.score_each():
  'self': {position: 0, required: true}
  'queries': {position: 1, required: true}
  'candidates': {position: 2, required: true}
TransE.start_as_identity():
  'self': {position: 0, required: true}
Transformer:
  'columns': {}
  'fitted': {}
Transformer():
  'model': {default: sentence-transformers/all-MiniLM-L6-v2, position: 0}
  'columns': {default: [], position: 1}
  'revision': {default: null}
  'max_tokens': {default: 64}
  'pooling': {default: mean}
  'prefix': {default: ''}
  'frozen': {default: false}
  'lora': {default: null}
  'lora_alpha': {default: null}
  'gradient_checkpointing': {default: false}
  'dropout': {default: null}
  'states': {default: false}
  'chunk_tokens': {default: 4096}
  'share': {default: null}
  'name': {default: null}
Transformer.build():
  'self': {position: 0, required: true}
  'dim': {position: 1, required: true}
Transformer.cache_key():
  'self': {position: 0, required: true}
Transformer.costs():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Transformer.fit():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Transformer.forward():
  'self': {position: 0, required: true}
  'inputs': {position: 1, required: true}
Transformer.load_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
Transformer.prepare():
  'self': {position: 0, required: true}
  'entities': {position: 1, required: true}
Transformer.save_files():
  'self': {position: 0, required: true}
  'folder': {position: 1, required: true}
World:
  'is_main': {}
  'device': {}
World():
  'accelerator': {default: null, position: 0}
  'device': {default: cpu, position: 1}
World.launched(): {}
bases of Adversarial:
  'Loss': {}
  'nn.Module': {}
bases of ComplEx:
  'Decoder': {}
  'nn.Module': {}
bases of Decoder:
  'nn.Module': {}
bases of DistMult:
  'Decoder': {}
  'nn.Module': {}
bases of Dot:
  'Decoder': {}
  'nn.Module': {}
bases of Embedding:
  'Encoder': {}
  'nn.Module': {}
bases of Encoder:
  'nn.Module': {}
bases of Features:
  'Encoder': {}
  'nn.Module': {}
bases of InputError:
  'KglinkError': {}
  'ValueError': {}
  'Exception': {}
bases of Interrupted:
  'KglinkError': {}
  'Exception': {}
bases of KglinkError:
  'Exception': {}
bases of LinkPredictor:
  'nn.Module': {}
bases of Loss:
  'nn.Module': {}
bases of MLP:
  'Decoder': {}
  'nn.Module': {}
bases of Margin:
  'Loss': {}
  'nn.Module': {}
bases of Ngrams:
  'Encoder': {}
  'nn.Module': {}
bases of Rescal:
  'Decoder': {}
  'nn.Module': {}
bases of RotatE:
  'Decoder': {}
  'nn.Module': {}
bases of Scorer:
  'nn.Module': {}
bases of Softmax:
  'Loss': {}
  'nn.Module': {}
bases of TransE:
  'Decoder': {}
  'nn.Module': {}
bases of Transformer:
  'Encoder': {}
  'nn.Module': {}
divide's step:
  'costs': {}
  'groups': {}
  'triples': {}
divide's step.triples:
  'rows': {}
encode_catalogue():
  'encode': {position: 0, required: true}
  'inputs': {position: 1, required: true}
  'world': {default: null, position: 2}
  'costs': {default: null}
  'collective': {default: false}
encode_catalogue(...).blocks():
  'self': {position: 0, required: true}
encode_catalogue(...).fetch():
  'self': {position: 0, required: true}
  'ids': {position: 1, required: true}
evaluate():
  'catalogue': {position: 0, required: true}
  'split': {default: test, position: 1}
  'sample': {default: null}
  'candidates': {default: null}
  'metrics': {default: []}
kglink.__all__:
  'MLP': {}
  'Adversarial': {}
  'Batch': {}
  'Callback': {}
  'Catalogue': {}
  'Collate': {}
  'ComplEx': {}
  'Decoder': {}
  'DistMult': {}
  'Dot': {}
  'Embedding': {}
  'Encoded': {}
  'Encoder': {}
  'Entities': {}
  'Features': {}
  'Graph': {}
  'InputError': {}
  'Interrupted': {}
  'KglinkError': {}
  'LinkPredictor': {}
  'Loss': {}
  'Margin': {}
  'Metric': {}
  'Negatives': {}
  'Ngrams': {}
  'Ragged': {}
  'Rescal': {}
  'RotatE': {}
  'Sampler': {}
  'Schema': {}
  'Scorer': {}
  'Softmax': {}
  'Trainer': {}
  'TrainingArguments': {}
  'TransE': {}
  'Transformer': {}
  'World': {}
  'encode_catalogue': {}
  'evaluate': {}
config:
  'data_dir': {accepts: str, default: .}
  'entities': {accepts: mapping of section, default: {}}
  'pairs': {accepts: mapping of section, default: {}}
  'nodes': {accepts: NoneType | section, default: null}
  'edges': {accepts: NoneType | section, default: null}
  'dim': {accepts: NoneType | int, default: null}
  'train': {accepts: section, default: {}}
  'metrics': {accepts: list of section, default: []}
  'callbacks': {accepts: list of section, default: []}
  'wandb': {accepts: section, default: {}}
  'output': {accepts: str, required: true}
config.entities.*:
  'file': {accepts: Any, default: null}
  'id': {accepts: NoneType | str, default: null}
  'name': {accepts: NoneType | str, default: null}
  'where': {accepts: mapping of list of str, default: {}}
  'duplicates': {accepts: '''error'' | ''first''', default: error}
  'missing': {accepts: '''add'' | ''error'' | ''skip''', default: error}
  'format': {accepts: NoneType | section, default: null}
  'encoders': {accepts: list of section, default: []}
config.entities.*.format:
  'type': {accepts: '''delimited'' | ''jsonl'' | ''ntriples'' | ''parquet'' | ''xlsx'' | NoneType', default: null}
  'delimiter': {accepts: NoneType | str, default: null}
  'header': {accepts: NoneType | bool | list of str, default: null}
  'encoding': {accepts: NoneType | str, default: null}
  'quoting': {accepts: NoneType | bool, default: null}
  'sheet': {accepts: NoneType | str, default: null}
  'skip': {accepts: NoneType | int, default: null}
config.entities.*.encoders.*:
  '**': {}
  'kind': {accepts: str, required: true}
config.pairs.*:
  'decoder': {accepts: NoneType | section, default: null}
  'loss': {accepts: NoneType | section, default: null}
  'normalize': {accepts: NoneType | bool, default: null}
  'temperature': {accepts: NoneType | float, default: null}
  'learn_temperature': {accepts: NoneType | bool, default: null}
  'query': {accepts: NoneType | section, default: null}
  'scorers': {accepts: list of section, default: []}
  'file': {accepts: Any, default: null}
  'train': {accepts: Any, default: null}
  'valid': {accepts: Any, default: null}
  'test': {accepts: Any, default: null}
  'columns': {accepts: NoneType | section, default: null}
  'where': {accepts: mapping of list of str, default: {}}
  'separator': {accepts: NoneType | section | str, default: null}
  'extras': {accepts: mapping of str, default: {}}
  'false_triples': {accepts: section, default: {}}
  'format': {accepts: NoneType | section, default: null}
  'split': {accepts: '''none'' | NoneType | section', default: null}
  'symmetric': {accepts: bool | list of str, default: false}
  'predict': {accepts: '''both'' | ''head'' | ''tail''', default: both}
  'weight': {accepts: float, default: 1.0}
  'head': {accepts: NoneType | str, default: null}
  'tail': {accepts: NoneType | str, default: null}
  'join': {accepts: NoneType | section, default: null}
  'streaming': {accepts: bool, default: false}
  'relations': {accepts: NoneType | list of str, default: null}
config.pairs.*.decoder:
  '**': {}
  'kind': {accepts: str, required: true}
config.pairs.*.loss:
  '**': {}
  'kind': {accepts: str, required: true}
config.pairs.*.query:
  'encoder': {accepts: str, default: transformer}
  'relations': {accepts: mapping of str | str, default: {}}
  'neighbours': {accepts: int, default: 0}
config.pairs.*.scorers.*:
  'decoder': {accepts: NoneType | section, default: null}
  'loss': {accepts: NoneType | section, default: null}
  'normalize': {accepts: NoneType | bool, default: null}
  'temperature': {accepts: NoneType | float, default: null}
  'learn_temperature': {accepts: NoneType | bool, default: null}
  'query': {accepts: NoneType | section, default: null}
  'encoders': {accepts: NoneType | list of str, default: null}
  'weight': {accepts: NoneType | float, default: null}
config.pairs.*.scorers.*.decoder:
  '**': {}
  'kind': {accepts: str, required: true}
config.pairs.*.scorers.*.loss:
  '**': {}
  'kind': {accepts: str, required: true}
config.pairs.*.scorers.*.query:
  'encoder': {accepts: str, default: transformer}
  'relations': {accepts: mapping of str | str, default: {}}
  'neighbours': {accepts: int, default: 0}
config.pairs.*.columns:
  'head': {accepts: list of str, required: true}
  'tail': {accepts: list of str, required: true}
  'relation': {accepts: NoneType | str, default: null}
config.pairs.*.separator:
  'head': {accepts: NoneType | str, default: null}
  'tail': {accepts: NoneType | str, default: null}
config.pairs.*.false_triples:
  'train': {accepts: Any, default: null}
  'valid': {accepts: Any, default: null}
  'test': {accepts: Any, default: null}
  'where': {accepts: NoneType | mapping of list of str, default: null}
config.pairs.*.format:
  'type': {accepts: '''delimited'' | ''jsonl'' | ''ntriples'' | ''parquet'' | ''xlsx'' | NoneType', default: null}
  'delimiter': {accepts: NoneType | str, default: null}
  'header': {accepts: NoneType | bool | list of str, default: null}
  'encoding': {accepts: NoneType | str, default: null}
  'quoting': {accepts: NoneType | bool, default: null}
  'sheet': {accepts: NoneType | str, default: null}
  'skip': {accepts: NoneType | int, default: null}
config.pairs.*.split:
  'valid': {accepts: NoneType | float, default: null}
  'test': {accepts: NoneType | float, default: null}
  'seed': {accepts: int, default: 0}
  'by': {accepts: '''head'' | ''tail'' | NoneType', default: null}
config.pairs.*.join:
  'head': {accepts: str, required: true}
  'tail': {accepts: str, required: true}
config.nodes:
  'file': {accepts: Any, required: true}
  'id': {accepts: NoneType | str, default: null}
  'name': {accepts: NoneType | str, default: null}
  'where': {accepts: mapping of list of str, default: {}}
  'duplicates': {accepts: '''error'' | ''first''', default: error}
  'missing': {accepts: '''add'' | ''error'' | ''skip''', default: error}
  'format': {accepts: NoneType | section, default: null}
  'type': {accepts: str, default: type}
  'encoders': {accepts: list of section, default: []}
config.nodes.format:
  'type': {accepts: '''delimited'' | ''jsonl'' | ''ntriples'' | ''parquet'' | ''xlsx'' | NoneType', default: null}
  'delimiter': {accepts: NoneType | str, default: null}
  'header': {accepts: NoneType | bool | list of str, default: null}
  'encoding': {accepts: NoneType | str, default: null}
  'quoting': {accepts: NoneType | bool, default: null}
  'sheet': {accepts: NoneType | str, default: null}
  'skip': {accepts: NoneType | int, default: null}
config.nodes.encoders.*:
  '**': {}
  'kind': {accepts: str, required: true}
config.edges:
  'decoder': {accepts: NoneType | section, default: null}
  'loss': {accepts: NoneType | section, default: null}
  'normalize': {accepts: NoneType | bool, default: null}
  'temperature': {accepts: NoneType | float, default: null}
  'learn_temperature': {accepts: NoneType | bool, default: null}
  'query': {accepts: NoneType | section, default: null}
  'scorers': {accepts: list of section, default: []}
  'file': {accepts: Any, default: null}
  'train': {accepts: Any, default: null}
  'valid': {accepts: Any, default: null}
  'test': {accepts: Any, default: null}
  'columns': {accepts: NoneType | section, default: null}
  'where': {accepts: mapping of list of str, default: {}}
  'separator': {accepts: NoneType | section | str, default: null}
  'extras': {accepts: mapping of str, default: {}}
  'false_triples': {accepts: section, default: {}}
  'format': {accepts: NoneType | section, default: null}
  'split': {accepts: '''none'' | NoneType | section', default: null}
  'symmetric': {accepts: bool | list of str, default: false}
  'predict': {accepts: '''both'' | ''head'' | ''tail''', default: both}
  'weight': {accepts: float, default: 1.0}
config.edges.decoder:
  '**': {}
  'kind': {accepts: str, required: true}
config.edges.loss:
  '**': {}
  'kind': {accepts: str, required: true}
config.edges.query:
  'encoder': {accepts: str, default: transformer}
  'relations': {accepts: mapping of str | str, default: {}}
  'neighbours': {accepts: int, default: 0}
config.edges.scorers.*:
  'decoder': {accepts: NoneType | section, default: null}
  'loss': {accepts: NoneType | section, default: null}
  'normalize': {accepts: NoneType | bool, default: null}
  'temperature': {accepts: NoneType | float, default: null}
  'learn_temperature': {accepts: NoneType | bool, default: null}
  'query': {accepts: NoneType | section, default: null}
  'encoders': {accepts: NoneType | list of str, default: null}
  'weight': {accepts: NoneType | float, default: null}
config.edges.scorers.*.decoder:
  '**': {}
  'kind': {accepts: str, required: true}
config.edges.scorers.*.loss:
  '**': {}
  'kind': {accepts: str, required: true}
config.edges.scorers.*.query:
  'encoder': {accepts: str, default: transformer}
  'relations': {accepts: mapping of str | str, default: {}}
  'neighbours': {accepts: int, default: 0}
config.edges.columns:
  'head': {accepts: list of str, required: true}
  'tail': {accepts: list of str, required: true}
  'relation': {accepts: NoneType | str, default: null}
  'head_type': {accepts: NoneType | str, default: null}
  'tail_type': {accepts: NoneType | str, default: null}
config.edges.separator:
  'head': {accepts: NoneType | str, default: null}
  'tail': {accepts: NoneType | str, default: null}
config.edges.false_triples:
  'train': {accepts: Any, default: null}
  'valid': {accepts: Any, default: null}
  'test': {accepts: Any, default: null}
  'where': {accepts: NoneType | mapping of list of str, default: null}
config.edges.format:
  'type': {accepts: '''delimited'' | ''jsonl'' | ''ntriples'' | ''parquet'' | ''xlsx'' | NoneType', default: null}
  'delimiter': {accepts: NoneType | str, default: null}
  'header': {accepts: NoneType | bool | list of str, default: null}
  'encoding': {accepts: NoneType | str, default: null}
  'quoting': {accepts: NoneType | bool, default: null}
  'sheet': {accepts: NoneType | str, default: null}
  'skip': {accepts: NoneType | int, default: null}
config.edges.split:
  'valid': {accepts: NoneType | float, default: null}
  'test': {accepts: NoneType | float, default: null}
  'seed': {accepts: int, default: 0}
  'by': {accepts: '''head'' | ''tail'' | NoneType', default: null}
config.train:
  'epochs': {accepts: NoneType | int, default: null}
  'max_steps': {accepts: NoneType | int, default: null}
  'seed': {accepts: int, default: 0}
  'warm_start': {accepts: NoneType | Path | str, default: null}
  'batch_size': {accepts: NoneType | int, default: null}
  'batch_tokens': {accepts: NoneType | int, default: null}
  'order': {accepts: '''by_head'' | ''by_tail'' | ''neighbourhood'' | ''random''', default: random}
  'divide': {accepts: Callable | NoneType | str, default: null}
  'accumulation': {accepts: int, default: 1}
  'workers': {accepts: NoneType | int, default: null}
  'negatives': {accepts: section, default: {}}
  'mining': {accepts: section, default: {}}
  'precision': {accepts: '''auto'' | ''bf16'' | ''fp16'' | ''fp32''', default: auto}
  'learning_rate': {accepts: section, default: {}}
  'warmup': {accepts: int, default: 0}
  'decay': {accepts: '''cosine'' | ''linear'' | ''none''', default: none}
  'weight_decay': {accepts: float, default: 0.0}
  'clip': {accepts: NoneType | float, default: null}
  'n3': {accepts: NoneType | float, default: null}
  'l2': {accepts: float, default: 0.0}
  'mix': {accepts: section, default: {}}
  'monitor': {accepts: str, default: mrr}
  'eval_every': {accepts: NoneType | int, default: null}
  'eval_epochs': {accepts: NoneType | int, default: null}
  'eval_sample': {accepts: NoneType | int, default: null}
  'patience': {accepts: NoneType | int, default: 5}
  'log_every': {accepts: int, default: 10}
  'checkpoint_every': {accepts: int, default: 1000}
config.train.negatives:
  'uniform': {accepts: '''all'' | ''auto'' | int | mapping of ''all'' | mapping of ''auto'' | mapping of int', default: auto}
  'in_batch': {accepts: bool | int, default: true}
  'own': {accepts: NoneType | bool, default: null}
  'hard': {accepts: int, default: 0}
  'false_triples': {accepts: int, default: 4}
  'mask': {accepts: NoneType | bool, default: null}
  'weighted': {accepts: NoneType | bool, default: null}
config.train.mining:
  'every': {accepts: NoneType | int, default: null}
  'skip': {accepts: int, default: 0}
  'depth': {accepts: NoneType | int, default: null}
config.train.learning_rate:
  'tables': {accepts: NoneType | float, default: null}
  'relations': {accepts: NoneType | float, default: null}
  'networks': {accepts: float, default: 0.001}
  'transformer': {accepts: float, default: 5.0e-05}
config.train.mix:
  'by_relation': {accepts: bool, default: true}
  'paths': {accepts: int, default: 0}
  'link_counts': {accepts: bool, default: true}
config.metrics.*:
  '**': {}
  'kind': {accepts: str, required: true}
config.callbacks.*:
  '**': {}
  'kind': {accepts: str, required: true}
config.wandb:
  'mode': {accepts: '''disabled'' | ''offline'' | ''online''', default: offline}
  'project': {accepts: str, default: kglink}
  'entity': {accepts: NoneType | str, default: null}
  'name': {accepts: NoneType | str, default: null}
  'tags': {accepts: list of str, default: []}
  'artifact': {accepts: bool, default: false}
decoder mlp:
  'hidden': {accepts: NoneType | int, default: null}
loss adversarial:
  'margin': {accepts: float, default: 0.0}
  'sharpness': {accepts: float, default: 1.0}
decoder complex:
  'scale': {accepts: float, default: 1.0}
decoder distmult: {}
decoder dot: {}
encoder embedding:
  'dropout': {accepts: float, default: 0.25}
  'scale': {accepts: float, default: 0.001}
  'name': {accepts: NoneType | str, default: null}
encoder features:
  'columns': {accepts: list of str | mapping of 'auto' | mapping of 'category' | mapping of 'multi' | mapping of 'number' | mapping of 'vector', default: []}
  'decimal': {accepts: ''','' | ''.'' | NoneType', default: null}
  'separator': {accepts: NoneType | str, default: null}
  'bins': {accepts: int, default: 16}
  'max_categories': {accepts: int, default: 10000}
  'share': {accepts: NoneType | str, default: null}
  'name': {accepts: NoneType | str, default: null}
loss margin:
  'margin': {accepts: float, default: 1.0}
encoder ngrams:
  'columns': {accepts: list of str, default: []}
  'sizes': {accepts: list of int, default: [3, 4]}
  'buckets': {accepts: int, default: 65536}
  'max_tokens': {accepts: int, default: 64}
  'share': {accepts: NoneType | str, default: null}
  'name': {accepts: NoneType | str, default: null}
decoder rescal: {}
decoder rotate:
  'norm': {accepts: 1 | 2, default: 2}
loss softmax:
  'margin': {accepts: float, default: 0.0}
decoder transe:
  'norm': {accepts: 1 | 2, default: 2}
encoder transformer:
  'model': {accepts: str, default: sentence-transformers/all-MiniLM-L6-v2}
  'columns': {accepts: list of str, default: []}
  'revision': {accepts: NoneType | str, default: null}
  'max_tokens': {accepts: int, default: 64}
  'pooling': {accepts: '''cls'' | ''last'' | ''max'' | ''mean''', default: mean}
  'prefix': {accepts: str, default: ''}
  'frozen': {accepts: bool, default: false}
  'lora': {accepts: NoneType | int, default: null}
  'lora_alpha': {accepts: NoneType | float, default: null}
  'gradient_checkpointing': {accepts: bool, default: false}
  'dropout': {accepts: NoneType | float, default: null}
  'states': {accepts: bool, default: false}
  'chunk_tokens': {accepts: int, default: 4096}
  'share': {accepts: NoneType | str, default: null}
  'name': {accepts: NoneType | str, default: null}
kglink:
  '--version': {accepts: bool, default: false}
kglink example:
  'argument 1': {accepts: str, required: true}
kglink inspect:
  '--key=value': {}
  'argument 1': {accepts: str, required: true}
  'argument 2': {accepts: str | several, default: null}
  '--json': {accepts: bool, default: false}
kglink train:
  '--key=value': {}
  'argument 1': {accepts: str, required: true}
  'argument 2': {accepts: str | several, default: null}
  '--overwrite': {accepts: bool, default: false}
kglink evaluate:
  'argument 1': {accepts: str, required: true}
  '--split': {accepts: '''test'' | ''train'' | ''valid''', default: test}
  '--sample': {accepts: int, default: null}
  '--candidates': {accepts: str | several, default: null}
  '--ranks': {accepts: str, default: null}
  '--custom': {accepts: str | several, default: null}
  '--json': {accepts: bool, default: false}
kglink predict:
  'argument 1': {accepts: str, required: true}
  '--head': {accepts: str, default: null}
  '--tail': {accepts: str, default: null}
  '--text': {accepts: str, default: null}
  '--queries': {accepts: str, default: null}
  '--all-heads': {accepts: bool, default: false}
  '--all-tails': {accepts: bool, default: false}
  '--relation': {accepts: str, default: null}
  '--pair': {accepts: str, default: null}
  '--side': {accepts: '''head'' | ''tail''', default: null}
  '--top-k': {accepts: int, default: 10}
  '--include-known': {accepts: bool, default: false}
  '--min-probability': {accepts: float, default: null}
  '--candidates': {accepts: str | several, default: null}
  '--entities': {accepts: str | several, default: null}
  '--custom': {accepts: str | several, default: null}
  '--output': {accepts: str, default: null}
  '--json': {accepts: bool, default: false}
kglink score:
  'argument 1': {accepts: str, required: true}
  'argument 2': {accepts: str, required: true}
  '--relation': {accepts: str, default: null}
  '--pair': {accepts: str, default: null}
  '--entities': {accepts: str | several, default: null}
  '--custom': {accepts: str | several, default: null}
  '--output': {accepts: str, default: null}
  '--json': {accepts: bool, default: false}
kglink embed:
  'argument 1': {accepts: str, required: true}
  '--type': {accepts: str, default: null}
  '--relation': {accepts: str, default: null}
  '--pair': {accepts: str, default: null}
  '--side': {accepts: '''head'' | ''tail''', default: null}
  '--queries': {accepts: str, default: null}
  '--format': {accepts: '''npy'' | ''parquet''', default: parquet}
  '--output': {accepts: str, default: null}
  '--entities': {accepts: str | several, default: null}
  '--custom': {accepts: str | several, default: null}
