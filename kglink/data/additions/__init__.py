"""Further links for a graph that is already made: reading them, numbering them, and keeping them."""
