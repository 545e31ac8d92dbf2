"""Evidence from when links happened."""
