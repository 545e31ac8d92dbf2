"""An approximate index of a type's candidates, in FAISS, and the retriever that searches through it."""
