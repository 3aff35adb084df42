"""Labelled data sets: reading, checking, splitting, caching and augmenting them."""
