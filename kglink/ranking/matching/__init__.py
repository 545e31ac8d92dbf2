"""The second stage of a `one_to_one` pair, in which all possible matches compete."""
