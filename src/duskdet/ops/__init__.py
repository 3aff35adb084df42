"""Array operations: geometry, preprocessing and suppression. No files and no torch."""
