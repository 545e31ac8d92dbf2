"""Sizes past which a file is refused. They lie well above real use, and keep memory bounded."""

MAX_LINE = 16_000_000  # characters
MAX_CELL = 4_000_000  # characters
MAX_COLUMNS = 20_000
