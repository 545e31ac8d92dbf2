"""Encoders turn what is known of an entity into a vector."""
