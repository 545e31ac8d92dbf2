"""Scoring queries against all candidates: exact ranks and top-k."""
