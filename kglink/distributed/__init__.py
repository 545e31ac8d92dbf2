"""The processes of a job, and what passes between them."""
