"""What a run shows: the terminal, trackers and the report."""
