"""Boosted trees that order a shortlist of each query's candidates. See docs/second-stage.md."""
