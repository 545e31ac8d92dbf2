"""Importing the triples of each pair."""
