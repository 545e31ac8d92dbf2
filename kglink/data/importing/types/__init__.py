"""Importing the entities of each type."""
