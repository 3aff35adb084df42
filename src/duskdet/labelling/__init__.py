"""A model labels a user's footage, so that a faster one can be trained on it."""
