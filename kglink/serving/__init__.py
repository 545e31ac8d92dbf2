"""`kglink serve`: a model behind HTTP, and the page that explores it. `server.py` puts the parts together."""
