"""Detectors from the transformers library. Importing any module in here imports it, and torch."""

import os

# huggingface_hub reads this once, when it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
