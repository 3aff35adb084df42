"""From a drone's photos to finds on a map."""
