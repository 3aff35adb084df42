"""Training: from settings to a plan, from records to batches, and the loop that all model families share."""
