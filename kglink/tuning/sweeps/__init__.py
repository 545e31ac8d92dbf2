"""`kglink tune`: the trials of a sweep file, on this machine."""
