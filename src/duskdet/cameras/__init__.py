"""Two cameras as one: pairing their files, reading a pair, and registration."""
