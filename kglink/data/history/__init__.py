"""A graph as it stands at some moment: with its links up to then, and with those that were added."""
