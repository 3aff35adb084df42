"""Weights to ONNX and OpenVINO, in float and INT8, each checked against its source."""
