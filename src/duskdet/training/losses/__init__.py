"""One loss per model family. Each takes a network's raw maps and a batch's labels."""
