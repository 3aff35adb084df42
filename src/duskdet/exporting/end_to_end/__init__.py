"""One ONNX graph from two camera images to final boxes, for programs that run it without duskdet.

It restates `ops.thermal`, `ops.preprocess` and `ops.suppression` in standard operators. So each export is compared
with them before it is written.
"""
