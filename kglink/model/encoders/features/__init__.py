"""The encoder of numbers, categories and vectors."""
