"""Results for the terminal and for files."""
