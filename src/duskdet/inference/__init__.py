"""From pairs to detections: runtimes, tiles and batches."""
