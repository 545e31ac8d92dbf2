"""`kglink compare`: runs side by side."""
