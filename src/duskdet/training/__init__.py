"""The training loop that all model families share, and their losses."""
