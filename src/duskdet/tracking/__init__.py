"""Video and live streams: reading frames and following objects through them."""
