"""Files in and out: images, pairing, rasters, video, rigs and results."""
