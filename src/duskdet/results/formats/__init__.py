"""The formats of result files, one module each."""
