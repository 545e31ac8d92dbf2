"""Who takes which triples and candidates in a step, and the batch that results."""
