"""A model at work: the service, and the index."""
