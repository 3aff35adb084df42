"""From pairs to detections: runtimes, tiling, batches and tracking."""
