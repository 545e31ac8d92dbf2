"""Evidence from what the cells of two entities share: words, parts of words, numbers and dates."""
