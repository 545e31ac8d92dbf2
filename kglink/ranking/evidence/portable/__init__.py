"""Sources of evidence for graphs with other entities. They learn about relations, not about entities."""
