"""Using a model: the catalogue pass, ranking, metrics and predictions."""
