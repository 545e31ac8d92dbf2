"""From the queries that people write to numbers."""
