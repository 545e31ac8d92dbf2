"""From a user's tables to a store."""
