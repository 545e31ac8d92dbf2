"""What the graph itself says of a candidate."""
