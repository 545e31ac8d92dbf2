"""What can be said of a run before its first step."""
