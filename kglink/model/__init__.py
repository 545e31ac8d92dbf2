"""Encoders, decoders, scorers and the model that routes them."""
