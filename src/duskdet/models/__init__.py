"""The networks, in torch: shared blocks and one module per family."""
