"""Choosing settings by trials: `auto`, sweeps, and the comparison of runs."""
