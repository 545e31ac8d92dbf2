"""Finding what looks wrong in a graph, or gives its held-out triples away."""
