"""Decoders score a query, that is an entity and a relation, against candidates."""
