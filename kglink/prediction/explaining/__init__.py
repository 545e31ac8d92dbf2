"""Why a triple gets its score. See docs/explaining.md."""
