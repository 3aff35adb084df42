"""Array operations: geometry, preprocessing, registration and suppression. No files and no torch."""
