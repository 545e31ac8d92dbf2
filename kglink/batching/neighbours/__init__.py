"""Sampling the links around entities, for the encoders that pass messages along them."""
