"""ESM-YOLO+ and ESM-YOLO: fusion at full resolution, a YOLOv5-like body and an anchor head."""
