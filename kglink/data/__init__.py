"""From tables to a memory-mapped graph."""
