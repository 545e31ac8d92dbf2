"""A catalogue for links and entities that training never saw. No weight changes, and nothing is copied."""
