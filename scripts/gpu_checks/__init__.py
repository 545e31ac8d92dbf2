"""The checks that scripts/gpu_check.py runs. Each takes a scratch folder, and returns JSON values."""
