"""One module for each benchmark. Its `measure(scratch_folder, wn18rr_folder)` returns the figures."""
