"""`kglink auto`: from tables to a trained model, within a budget of time. `course.py` has the steps."""
