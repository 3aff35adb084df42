"""Detections for other programs and for people: result files and pictures."""
