"""Time during an import: reading its column, and cutting the pairs by it."""
